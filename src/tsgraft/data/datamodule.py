"""The one windowing base under every data set."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from tsgraft.core.errors import TsgraftError, require_counts
from tsgraft.core.task import Schema, Task
from tsgraft.data.scaling import Scaler
from tsgraft.data.splits import Split, cutoffs_between, too_few_rows
from tsgraft.data.table import Table
from tsgraft.data.windows import Panel, Windows

_HISTORY = 2048
_MOST_CONTEXT = 8192
_FULL_WINDOWS_WANTED = 2000  # with fewer, windows whose context is only partly filled are trained on too


class WindowDataModule(LightningDataModule):
    """Splits, standardises and windows the table that a subclass loads.

    Loaders yield `Windows`. Those for scoring are the same on every rank, as models share that work out.
    """

    scored_step: int | None = None  # where a protocol scores one step of the horizon alone, counted from 1
    scores_every_window = False  # as a benchmark's protocol does, whatever it costs

    def __init__(
        self,
        horizon: int = 24,
        context: int | None = None,
        val_share: float = 0.1,
        test_share: float = 0.2,
        val_windows: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        if horizon is None:
            raise TsgraftError("Say how many steps to forecast, for example data.horizon=28.")
        require_counts(
            "data.", horizon=horizon, context=context, val_windows=val_windows, batch_size=batch_size
        )
        if context and context > _MOST_CONTEXT:
            raise TsgraftError(
                f"data.context can be at most {_MOST_CONTEXT:,}. Leave it out, to have it chosen."
            )
        self.horizon, self.context = horizon, context
        self.val_share, self.test_share = val_share, test_share
        self.val_windows, self._batch_size = val_windows, batch_size
        self._panel: Panel | None = None

    def load_table(self, schema: Schema | None = None) -> Table:
        """Read or generate the table. With `schema`, read it as a saved model expects it."""
        raise NotImplementedError

    def choose_split(self, table: Table) -> Split:
        return Split.by_share(table, self.horizon, self.val_share, self.test_share)

    def fit_scaler(self, table: Table) -> Scaler:
        return Scaler.fit(table, self.split.scaling_rows(table))

    def setup(self, stage: str | None = None) -> None:
        if self._panel is not None:
            return
        table = self.load_table()
        self.split = self.choose_split(table)
        scaler = self.fit_scaler(table)
        targets = table.values[table.ticks < self.split.val, : len(table.schema.targets)]
        for name, empty in zip(table.schema.targets, np.isnan(targets).all(axis=0), strict=True):
            if empty:
                raise TsgraftError(
                    f"The target {name!r} has no value in the training part (the first {len(targets)} rows). "
                    "Leave it out with data.targets=[...], or drop the rows before it starts."
                )
        counts = not ((targets < 0) | (targets % 1 > 0)).any()
        length = int(np.median(np.diff(table.bounds)))
        context = self.context or self.split.fitting_context(table, self.horizon)
        self._panel = Panel(
            table, scaler, Task(table.schema, context, self.horizon, counts, self.context or _HISTORY, length)
        )
        self._cut_windows()

    @property
    def panel(self) -> Panel:
        self.setup()
        assert self._panel is not None
        return self._panel

    @property
    def task(self) -> Task:
        return self.panel.task

    def place(self, dtype: torch.dtype, device: torch.device) -> None:
        """Hold the values in the precision and on the device that the model works in."""
        if self.panel.padded.dtype != dtype:
            self._panel = Panel(self.panel.table, self.panel.scaler, self.task, dtype)
            self._cut_windows()
        self.panel.to(device)

    def _cut_windows(self) -> None:
        table, task, split = self.panel.table, self.task, self.split
        history = task.context
        train = cutoffs_between(table, task.horizon, None, split.val, history)
        lengths = split.training_rows(table)
        if len(train) < _FULL_WINDOWS_WANTED or np.median(lengths) < history + task.horizon:
            history = max(2, min(history, (int(np.median(lengths[lengths > 0])) - task.horizon) // 4))
            train = cutoffs_between(table, task.horizon, None, split.val, history)
        scaled_on = split.scaling_rows(table)
        # A late starter is scaled by rows beyond the training part, so training on it would leak them.
        train = train[(scaled_on <= lengths)[self.panel.series[train]]]
        val = cutoffs_between(table, task.horizon, split.val, split.test, scaled_on)
        test = cutoffs_between(table, task.horizon, split.test, split.end, scaled_on)
        self.shortage = too_few_rows(
            table, task.horizon
        )  # why a model that needs all three parts cannot be fitted
        for name, cutoffs in {"training": train, "validation": val, "test": test}.items():
            if not len(cutoffs):
                self.shortage = self.shortage or (
                    f"The {name} part has no {task.horizon} rows in a row with an observed target. "
                    "Lower data.horizon, or move the parts with data.val_share and data.test_share."
                )
        self.train, self.val, self.test = (Windows.at(self.panel, part) for part in (train, val, test))
        self._history = np.where(scaled_on <= lengths, history, np.maximum(history, scaled_on))
        # The fixed subsample on which stages are judged and intervals calibrated.
        self.val_sample, self.sample_share = self.sampled(self.val)

    def sampled(self, windows: Windows) -> tuple[Windows, float]:
        """About `val_windows` of them, and the sampling key under which those lie."""
        wanted = self.val_windows or int(np.clip(2**17 // (self.horizon * self.task.n_targets), 256, 1024))
        keys = windows.sampling_keys
        share = max(min(1.0, wanted / max(1, len(keys))), float(np.nextafter(keys.min(initial=1), 1)))
        return windows[keys < share], share

    def windows_before(self, end: int | None) -> Windows:
        """Every window to learn from whose targets come before the tick `end`, across the parts' borders."""
        cutoffs = cutoffs_between(self.panel.table, self.horizon, None, end, self._history)
        return Windows.at(self.panel, np.union1d(cutoffs, self.val.cutoffs))

    @property
    def batch_size(self) -> int:
        """Until it is set, as a Tuner does, tsgraft's modules pick their own."""
        return self._batch_size or 32

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._batch_size = size

    def _module_in_fit(self) -> Any:
        """The tsgraft module that is being fitted on this data, if any."""
        module = self.trainer.lightning_module if self.trainer and not self.trainer.state.stopped else None
        return module if getattr(module, "runner", None) else None

    def train_dataloader(self) -> Iterable[Any]:
        if module := self._module_in_fit():
            return Draws(
                module.runner.epoch_length(), lambda: module.runner.draw(self._batch_size), self.train
            )
        rows: Any = np.arange(len(self.train))
        return DataLoader(
            rows, self.batch_size, shuffle=True, collate_fn=lambda some: self.train[np.array(some)]
        )

    def val_dataloader(self) -> "Batches":
        module = self._module_in_fit()
        return Batches(module.validation_windows() if module else self.val_sample, self._batch_size)

    def test_dataloader(self) -> "Batches":
        return Batches(self.test, self._batch_size)

    predict_dataloader = test_dataloader

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        self.panel.to(device)
        return batch


class Draws:
    """An epoch of training batches, each drawn when it is asked for."""

    def __init__(self, steps: int, draw: Callable[[], Any], dataset: Windows) -> None:
        """`draw` gives None when there is nothing left to train. A Tuner reads the length of `dataset`."""
        self.steps, self.draw, self.dataset = steps, draw, dataset

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Any]:
        return islice(iter(self.draw, None), self.steps)

    # A draw depends on the Trainer's count of batches alone, so there is no position to restore.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Batches:
    """Every window once, in order of time."""

    def __init__(self, windows: Windows, size: int | None) -> None:
        self.rounds = partial(windows.rounds, size)

    def __len__(self) -> int:
        return sum(1 for _ in self.rounds())

    def __iter__(self) -> Iterator[Windows]:
        return self.rounds()
