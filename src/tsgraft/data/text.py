"""Covariates of text as numbers: each value stands for how far the targets lay from their level on its rows."""

import numpy as np
import pandas as pd

from tsgraft.core.task import Schema
from tsgraft.data.table import Table

_LEVEL_ROWS = 29
_PRIOR_ROWS = 3  # a rare value is shrunk toward no effect


def text_effects(table: Table, seen: np.ndarray) -> np.ndarray:
    """[text covariate, category] over all series, from the rows where `seen` is true. The last column is zero."""
    schema, series = table.schema, table.series[seen]
    effects = np.zeros((len(schema.categories), 1 + max(map(len, schema.categories.values()), default=0)))
    if not schema.categories:
        return effects
    targets = pd.DataFrame(table.values[seen, : len(schema.targets)])
    departure = targets - targets.groupby(series).rolling(_LEVEL_ROWS, 1, center=True).mean().to_numpy()
    departure = (departure / departure.groupby(series).transform("std")).mean(axis=1)
    for row, name in enumerate(schema.categories):
        groups = departure.groupby(table.values[seen, schema.channels.index(name)])
        effect = (groups.sum() / (groups.count() + _PRIOR_ROWS)).loc[0:]
        effects[row, effect.index.astype(int)] = effect
    return effects


def encoded(values: np.ndarray, schema: Schema, effects: np.ndarray) -> np.ndarray:
    """`values` holds the schema's last channels, or all of them."""
    values = values.copy() if schema.categories else values
    for name, effect in zip(schema.categories, effects, strict=True):
        if -(place := schema.channels.index(name) - len(schema.channels)) <= values.shape[-1]:
            codes = values[..., place]
            values[..., place] = effect[np.nan_to_num(codes).astype(int)] + 0 * codes
    return values
