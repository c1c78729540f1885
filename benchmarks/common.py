"""What the benchmarks share: one thread, whole commands, and results saved as tables."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
TSGRAFT = (sys.executable, "-m", "tsgraft")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())


def table(title: str, columns: list[str], rows: list[list[Any]]) -> dict[str, Any]:
    return {"title": title, "columns": columns, "rows": rows}


def saved(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(name: str, content: dict[str, Any]) -> None:
    (RESULTS / f"{name}.json").write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def save_tables(name: str, tables: list[dict[str, Any]], arguments: str = "") -> None:
    save(
        name,
        {"command": f"python -m benchmarks.{name}{arguments}", "hardware": processor(), "tables": tables},
    )


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: int
    output: str


def cost_of(*command: str, status: int = 0, cache: str = "off") -> Cost:
    """Run a command on one thread. Call it before importing torch: a child's peak memory starts at its parent's."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TSGRAFT_CACHE": cache}
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=environment)
        _, ended, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if os.waitstatus_to_exitcode(ended) != status:
        raise RuntimeError(f"{' '.join(command)} failed:\n{text[-3000:]}")
    return Cost(
        round(wall, 2), round(usage.ru_utime + usage.ru_stime, 2), round(usage.ru_maxrss / 1024), text
    )


@dataclass
class Run:
    cost: Cost
    metrics: dict[str, float]
    details: dict[str, Any]
    findings: dict[str, Any]


def train(overrides: str) -> Run:
    """A whole `tsgraft train`, from start-up to the report."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        cost = cost_of(*TSGRAFT, "train", *overrides.split(), f"hydra.run.dir={run}", cache="")
        names = "metrics.json", "scores.json", "model/model.json"
        metrics, details, model = (json.loads((run / name).read_text()) for name in names)
    print(overrides, cost.wall_s, cost.cpu_s, cost.peak_mb, metrics["test/mse"], flush=True)
    return Run(cost, metrics, details, model["findings"])
