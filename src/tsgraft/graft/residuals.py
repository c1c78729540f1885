"""The examples on which the graft's blocks grow: one for each step of each window."""

import torch
from torch import Tensor

from tsgraft.core.forecast import Forecast
from tsgraft.data.windows import Windows
from tsgraft.graft.members import SPREAD_LEVELS
from tsgraft.graft.model import Grafted
from tsgraft.mal.examples import Examples

_FEATURE_VALUES = 2**25  # held for the blocks' training, and as many for their validation
_MOST_EXAMPLES = 32_768


@torch.no_grad()
def residual_examples(model: Grafted, windows: Windows, means: Tensor, blend: Forecast) -> Examples:
    features = model.features
    room = min(_MOST_EXAMPLES, _FEATURE_VALUES // (model.task.n_targets * features.steps * len(features)))
    parts = []
    for part in model.chunks(windows):
        batch, own = windows[part], blend[part]
        offset = own.at(SPREAD_LEVELS) if model.network.shape.outputs > 1 else own.mean[..., None]
        pair = (
            x.permute(2, 0, 1, 3).flatten(1, 2) for x in (offset, batch.target[..., None].expand_as(offset))
        )
        examples = Examples(features(batch, means[part], own.mean), next(pair), next(pair))
        parts.append(examples.thinned(max(1, room * len(batch) // len(windows))))
    return Examples.cat(parts)
