"""What a fit leaves out to keep to its budgets of time and memory, as notes for the run to print."""

from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.windows import Windows
from tsgraft.mal.model import BlocksOnStart
from tsgraft.mal.start import affordable


def sampling_notes(what: str, used: int, windows: Windows, part: str, advice: str = "") -> list[str]:
    if used >= len(windows):
        return []
    return [f"MAL's {what} used {used:,} of the {len(windows):,} {part} windows, evenly spread.{advice}"]


def budget_notes(model: BlocksOnStart, data: WindowDataModule, examples: int) -> list[str]:
    """`examples` is the most training windows that the grown blocks may hold; validation gets half as many."""
    notes, features = [], model.features
    if model.start is not None:
        notes += sampling_notes("start", len(affordable(data.train)), data.train, "training")
        notes += sampling_notes("start", len(affordable(data.val_sample)), data.val, "validation")
    if model.wide is not None:
        both = data.windows_before(data.split.test)
        notes += sampling_notes("wide blocks", model.wide.most_windows, both, "training and validation")
        if model.wide.too_many_channels:
            notes.append("MAL left out its wide block across channels, which would have too many weights.")
    notes += sampling_notes("grown blocks", examples, data.train, "training")
    notes += sampling_notes("verdicts", examples // 2, data.val, "validation")
    if len(features.chosen) < len(features.candidates):
        notes.append(
            f"MAL's grown blocks read {len(features.chosen):,} of {len(features.candidates):,} features, those "
            "that correlate most with the residual. Raise model.max_features for more."
        )
    return notes
