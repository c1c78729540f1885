"""Progress bars. They show only inside `showing()`, so the Python API stays quiet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from pytorch_lightning import Callback, LightningModule, Trainer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

T = TypeVar("T")
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    console = Console(stderr=True)
    if not (enabled and console.is_terminal):
        yield
        return
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(items: Iterable[T], description: str) -> Iterator[T]:
    display, items = _display.get(), list(items)
    task = display.add_task(description, total=len(items)) if display and len(items) > 1 else None
    try:
        items.reverse()
        while items:
            yield items.pop()  # a batch holds its tensors, so let go of each one
            if display and task is not None:
                display.advance(task)
    finally:
        if display and task is not None:
            display.remove_task(task)


class StageProgress(Callback):
    """One bar for each stage that takes steps."""

    def __init__(self) -> None:
        self.stage: Any = None
        self.task: TaskID | None = None

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        if (display := _display.get()) is None:
            return
        if module.stage is not self.stage:
            self.on_train_end(trainer, module)
            self.stage = module.stage
            self.task = display.add_task(self.stage.name, total=getattr(self.stage, "budget", None))
        if self.task is not None:
            display.advance(self.task)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if (display := _display.get()) and self.task is not None:
            display.remove_task(self.task)
            self.task = None
