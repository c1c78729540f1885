"""A linear forecasting head, fitted in closed form on a bounded sample of series."""

import numpy as np
import torch
from torch import Tensor

from tsgraft.backbones.base import Batches
from tsgraft.backbones.network import left_pad
from tsgraft.core.ridge import RidgePath
from tsgraft.data.missing import masked_mse

_PENALTIES = torch.logspace(3, -3, 13)  # times the mean squared length of a row
_REFILLS = 8


def sample_series(batches: Batches, length: int, most: int) -> tuple[Tensor, Tensor]:
    """Contexts [series, length] and targets: an even random sample of those with something observed in both.

    The sample depends on the order of the windows alone, not on how they are batched.
    """
    random = np.random.default_rng(0)
    rows, priority = torch.empty(0), torch.empty(0, dtype=torch.float64)
    for x, y in batches:
        context, target = left_pad(x[:, -length:].mT.flatten(0, 1), length), y.mT.flatten(0, 1)
        usable = context.isfinite().any(1) & target.isfinite().any(1)
        new = torch.cat([context, target], 1)[usable].float()
        rows = torch.cat([rows.to(new.device), new])
        priority = torch.cat([priority, torch.from_numpy(random.random(len(new)))])
        if len(rows) > most:
            priority, kept = priority.topk(most)
            rows = rows[kept]
    rows = rows[priority.argsort()]
    return rows[..., :length], rows[..., length:]


def fit_ridge(train: tuple[Tensor, Tensor, Tensor], val: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """The head [feature + 1, step], its last row the bias, for `target ≈ scale · (features @ weight + bias)`.

    Each part is features [row, feature], scale [row, 1] and target [row, step] with NaN. The features
    are overwritten, since they can take a gigabyte. The penalty is the best on `val`.
    """
    (features, scale, target), (val_features, val_scale, val_target) = train, val
    share = (scale.square() / scale.square().sum()).T
    centre = share @ features
    features, val_features = features.sub_(centre).mul_(scale), val_features.sub_(centre).mul_(val_scale)
    dual = len(features) < features.shape[1]
    if dual:
        design, val_design = (features @ features.T).double(), (val_features @ features.T).double()
    else:
        design, val_design = features.double(), val_features.double()
    gram = design if dual else design.T @ design
    path = RidgePath(gram, gram[:, :0])

    missing, scale, target = target.isnan(), scale.double(), target.double().nan_to_num()
    fitted = scale * (scale.T @ target) / (scale.square().T @ (~missing).double()).clamp(min=1e-30)
    candidates = []
    for penalty in _PENALTIES * gram.trace().clamp(min=1e-30) / len(features):
        # A target that is replaced by its own prediction adds no error, so refilling masks it.
        for _ in range(_REFILLS if missing.any() else 1):
            filled = target.where(~missing, fitted)
            bias = scale.T @ filled / scale.square().sum()
            centred = filled - scale * bias
            solution = path.weights(penalty, centred if dual else design.T @ centred)
            fitted = design @ solution + scale * bias
        error = masked_mse(val_design @ solution + val_scale * bias, val_target)
        candidates.append((float(error), solution.float(), bias.float()))
    _, solution, bias = min(candidates, key=lambda candidate: candidate[0])
    weight = features.T @ solution if dual else solution
    return torch.cat([weight, bias - centre @ weight])
