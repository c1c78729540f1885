"""Reading back what the W&B SDK wrote offline."""

import json
import struct
from pathlib import Path
from types import SimpleNamespace

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER, FULL, LAST = 32768, 7, 1, 4


def records(path):
    """The file is a LevelDB log, after a header as long as a chunk's."""
    data, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (FULL, LAST):
            yield Record.FromString(pending)
            pending = b""


def runs_in(folder):
    runs = []
    for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb")):
        found = list(records(path))
        run = next(record.run for record in found if record.HasField("run"))
        history = [
            {(item.nested_key or [item.key])[0]: json.loads(item.value_json) for item in record.history.item}
            for record in found
            if record.HasField("history")
        ]
        runs.append(
            SimpleNamespace(
                run=run,
                config={item.key: json.loads(item.value_json) for item in run.config.update},
                history=history,
                last={key: value for row in history for key, value in row.items()},
                models=[r.artifact for r in found if r.artifact.type == "model"],
                status=[record.exit.exit_code for record in found if record.HasField("exit")],
            )
        )
    return runs
