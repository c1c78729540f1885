"""Whole jobs and backbones on a CUDA device: `python -m benchmarks.gpu`.

Each job runs beside itself on one CPU thread. Chronos-2 has its real size and random weights, so that a node without
a network can run this.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import torch

from benchmarks import backbones
from benchmarks.common import Run, save_tables, table, train

RANDOM_CHRONOS2 = "backbone=chronos2 model.companions=[ttm]"
JOBS = (
    "experiment=fast setting=etth1_96",
    "model=linear_vae setting=etth1_96",
    "model=linear_ae backbone=chronos_bolt setting=illness_24",
    "model=mal data=us_climate data.all_locations=true",
    "model=mal data.rows=700 data.channels=200",
    f"{RANDOM_CHRONOS2} data.ids=2000 data.rows=150 data.channels=1",
)
COLUMNS = ["job", "one CPU thread, wall s", "GPU", "ratio", "test MSE, CPU", "GPU"]


def write_random_chronos2(folder: str) -> None:
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    patches = {f"{name}_size": 16 for name in ("input_patch", "output_patch")} | {"input_patch_stride": 16}
    own = {"context_length": 8192, "max_output_patches": 64, "use_arcsinh": True, "use_reg_token": True}
    own |= patches | {"quantiles": [0.01, *(step / 20 for step in range(1, 20)), 0.99]}
    sizes = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
    config = Chronos2CoreConfig(**sizes, chronos_config=own, chronos_pipeline_class="Chronos2Pipeline")
    Chronos2Model(config).save_pretrained(folder)


def job_rows(chronos2: str) -> list[list[Any]]:
    def run(job: str, accelerator: str) -> Run:
        weights = f" backbone.name={chronos2}" * (RANDOM_CHRONOS2 in job)
        return train(f"{job}{weights} accelerator={accelerator}")

    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 2)) as pool:
        on_cpu = [pool.submit(run, job, "cpu") for job in JOBS]
        on_gpu = [run(job, "gpu") for job in JOBS]
    rows = []
    for job, pending, gpu in zip(JOBS, on_cpu, on_gpu, strict=True):
        cpu = pending.result()
        errors = [None if RANDOM_CHRONOS2 in job else own.metrics["test/mse"] for own in (cpu, gpu)]
        rows.append(
            [f"`{job}`", cpu.cost.wall_s, gpu.cost.wall_s, cpu.cost.wall_s / gpu.cost.wall_s, *errors]
        )
    return rows


def main() -> None:
    data = backbones.prepared()
    with tempfile.TemporaryDirectory() as chronos2, tempfile.TemporaryDirectory() as moment:
        write_random_chronos2(chronos2)
        jobs = table(f"Whole commands on one {torch.cuda.get_device_name()}", COLUMNS, job_rows(chronos2))
        races = chain(
            backbones.ttm_races(data),
            backbones.chronos_races(data, chronos2),
            backbones.moment_races(data, moment),
        )
        save_tables("gpu", [jobs, backbones.table_of(races, f"the same GPU, with torch {torch.__version__}")])


if __name__ == "__main__":
    main()
