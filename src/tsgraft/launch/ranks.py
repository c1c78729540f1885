"""Starting the ranks of a job on this machine. Each rank runs the whole job, not only its fit."""

import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from tsgraft.training.hardware import RENDEZVOUS
from tsgraft.training.stopping import stoppable


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def threads_each(processes: int) -> int:
    """The cores shared out, unless the user has said how many threads a process gets."""
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return int(chosen) if chosen.isdecimal() and int(chosen) else max(1, cores() // processes)


def run_ranks(count: int, work: Callable[..., object], *arguments: Any) -> int:
    """Call `work` in `count` new processes that form one group, and return the first bad exit status or 0."""
    # The server imports Lightning once for a whole sweep, and has no threads or CUDA state that a fork could break.
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context: Any = multiprocessing.get_context(method)
    if method == "forkserver":
        context.set_forkserver_preload(["pytorch_lightning"])
    with tempfile.TemporaryDirectory() as meeting:
        group = {"WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count, RENDEZVOUS: Path(meeting, "store").as_uri()}
        if sys.platform == "linux":
            group["GLOO_SOCKET_IFNAME"] = "lo"
        processes = []
        for rank in range(count):
            variables = {**os.environ, **group, "RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0}
            processes.append(context.Process(target=_as_rank, args=(variables, work, arguments)))
        try:
            for process in processes:
                process.start()
            running = {process.sentinel: process for process in processes}
            while running:
                for sentinel in wait(list(running)):
                    ended = running.pop(sentinel)
                    ended.join()
                    if ended.exitcode:
                        return ended.exitcode
            return 0
        finally:
            for process in processes:
                if process.is_alive():  # it would wait for the failed rank for ever
                    process.kill()
                    process.join()


def _as_rank(variables: dict[str, Any], work: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    os.environ.update({name: str(value) for name, value in variables.items()})
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with stoppable():
        work(*arguments)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
