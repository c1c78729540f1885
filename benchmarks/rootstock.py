"""Our Chronos-2 against its own pipeline: `python -m benchmarks.rootstock FOLDER`, with that of `benchmarks.suite`.

Both get the last window of each task's first ids, with up to 2,048 rows, and an id's targets and numeric
covariates as one group. Each set of instructions runs in a process of its own, with the libraries held to it.
"""

import json
import sys
import time
from pathlib import Path
from statistics import geometric_mean

from benchmarks.common import cost_of, save_tables, table

IDS, CONTEXT = 32, 2048
INSTRUCTIONS = {
    "all of this processor's": (),
    "AVX-512 without VNNI or bf16": ("ONEDNN_MAX_CPU_ISA=AVX512_CORE",),
    "AVX2 alone": ("ONEDNN_MAX_CPU_ISA=AVX2", "MKL_ENABLE_INSTRUCTIONS=AVX2", "ATEN_CPU_CAPABILITY=avx2"),
}


def race(folder: Path) -> list[float]:
    """CPU seconds of the pipeline and of ours, and our pinball loss as a share of its."""
    import pandas as pd
    import torch
    from chronos import Chronos2Pipeline

    from tsgraft.backbones.chronos2 import Chronos2
    from tsgraft.backbones.network import left_pad
    from tsgraft.metrics.pinball import pinball

    pipeline, backbone = Chronos2Pipeline.from_pretrained("amazon/chronos-2"), Chronos2(CONTEXT, 1)
    backbone.grouped(
        torch.ones(1, 1, 16), torch.ones(1, 1, 1), torch.ones(1, 1, dtype=torch.bool)
    )  # loads it
    seconds, shares = torch.zeros(2), []
    for name, task in json.loads((folder / "tasks.json").read_text()).items():
        frame, targets = pd.read_parquet(folder / f"{name}.parquet"), len(task["targets"])
        backbone.horizon = horizon = task["horizon"]
        numeric = frame[[*task["targets"], *task.get("past", []), *task.get("known", [])]].select_dtypes(
            "number"
        )
        whole = [torch.tensor(own.to_numpy("f")).T for _, own in numeric.groupby(frame["id"])][:IDS]
        groups = [own[:, :-horizon][:, -CONTEXT:] for own in whole]
        series = torch.stack([left_pad(own, max(g.shape[1] for g in groups)) for own in groups])
        wanted = (torch.arange(series.shape[1]) < targets).expand(len(series), -1)
        clock = [time.process_time()]
        theirs = torch.cat([own[:targets].mT for own in pipeline.predict(groups, horizon, batch_size=64)])
        clock.append(time.process_time())
        ours = backbone.grouped(series, torch.full((*wanted.shape, horizon), torch.nan), wanted)
        seconds += torch.tensor([*clock, time.process_time()]).diff()
        actual = torch.cat([own[:targets, -horizon:] for own in whole])
        losses = [pinball(own.sort(-1).values, actual, backbone.levels).sum() for own in (ours, theirs)]
        shares.append(float(losses[0] / losses[1]))
    return [*seconds.tolist(), geometric_mean(shares)]


def main() -> None:
    if "--once" in sys.argv:
        print(json.dumps(race(Path(sys.argv[1]))))
        return
    rows = []
    for label, limits in INSTRUCTIONS.items():
        output = cost_of("env", *limits, sys.executable, "-m", __spec__.name, sys.argv[1], "--once").output
        theirs, ours, share = json.loads(output.splitlines()[-1])
        rows.append([label, theirs, ours, theirs / ours, share])
        print(rows[-1], flush=True)
    columns = ["instructions", "pipeline, CPU s", "ours", "ratio", "our pinball loss over its"]
    save_tables("rootstock", [table("Chronos-2 on the real tasks' inputs", columns, rows)], " FOLDER")


if __name__ == "__main__":
    main()
