"""Progress bars. They show only inside `showing()`, so the Python API stays quiet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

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


def bar(stage: str | None, steps: int = 0, budget: int | None = None) -> None:
    """Show how far a stage has got, or with None take its bar away."""
    if (display := _display.get()) is None:
        return
    task = next((task.id for task in display.tasks if task.fields), None)
    if stage is not None:
        display.update(
            display.add_task(stage, total=budget, stage=True) if task is None else task, completed=steps
        )
    elif task is not None:
        display.remove_task(task)
