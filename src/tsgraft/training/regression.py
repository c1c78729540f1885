"""What the ridge regressions on a series' own lags share: their sums of products, and their logarithms."""

from collections.abc import Callable

import torch
from torch import Tensor

from tsgraft.core.distributed import filled_share, total
from tsgraft.core.products import affine
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows

_BATCH_VALUES = 2**22
_WIDE = 128  # inputs, from which a target is worth a product of its own
Pairs = Callable[[Windows], tuple[Tensor, Tensor]]  # inputs [target, batch, input], and [target, batch, step]


def products(windows: Windows, pairs: Pairs, own: int = 0, pooled: bool = True) -> tuple[Tensor, Tensor]:
    """Sums of products of [inputs, outputs]: over all targets, and for each target the first `own` rows."""
    sums: list[Tensor] = []
    (mine, counts), task = filled_share(len(windows)), windows.panel.task
    size = max(windows.batch_size, _BATCH_VALUES // (task.n_channels * (task.context + task.horizon)))
    for batch in windows[mine].batches(size):
        inputs, outputs = pairs(batch)
        # One map serves all steps, so a gap takes the value before it, and an empty horizon is left out.
        inputs = inputs * ~outputs.isnan().all(-1, keepdim=True)
        rows = torch.cat([inputs, carry_forward(outputs.mT).mT], -1)
        flat = rows.flatten(0, 1)[:, : None if pooled else 0]
        if own < _WIDE:
            each = rows[..., :own].mT @ rows
        else:
            each = torch.stack([affine(part[:, :own].T, part) for part in rows])
        parts = affine(flat.T, flat), each
        sums = [*map(Tensor.add_, sums, parts)] if sums else [part.double() for part in parts]
    return total(counts * sums[0]), total(counts * sums[1])


def to_logs(values: Tensor, batch: Windows) -> Tensor:
    """Standardised targets as log1p of their raw values, measured from that of their mean."""
    loc, scale = _units(batch, values)
    return (values * scale + loc).clamp(min=0).log1p() - loc.clamp(min=0).log1p()


def from_logs(logs: Tensor, batch: Windows) -> Tensor:
    loc, scale = _units(batch, logs)
    return ((logs + loc.clamp(min=0).log1p()).expm1().clamp(min=0) - loc) / scale


def _units(batch: Windows, like: Tensor) -> tuple[Tensor, Tensor]:
    targets = slice(batch.panel.task.n_targets)
    return batch.loc[..., targets].to(like), batch.scale[..., targets].to(like)
