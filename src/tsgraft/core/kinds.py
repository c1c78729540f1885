"""Stable names for classes in stored files. A stored file never chooses what is imported."""

import sys
from collections.abc import Callable
from typing import Any

from tsgraft.core.errors import require

KINDS = {
    "graft": "tsgraft.graft.module.Graft",
    "identity": "tsgraft.adapts.variants.Identity",
    "projection": "tsgraft.adapts.variants.FixedProjection",
    "autoencoder": "tsgraft.adapts.variants.AE",
    "vae": "tsgraft.adapts.variants.VAE",
    "flow": "tsgraft.adapts.variants.Flow",
    "mal": "tsgraft.mal.module.MAL",
    "mal_reservoir": "tsgraft.mal.reservoir.MALReservoir",
    "naive": "tsgraft.baselines.naive.Naive",
    "ridge": "tsgraft.baselines.ridge.Ridge",
    "lstm": "tsgraft.baselines.lstm.LSTM",
    "esn": "tsgraft.baselines.esn.ESN",
    "comparator": "tsgraft.baselines.comparators.ComparatorModule",
    "lstm_uni": "tsgraft.baselines.plain_lstm.UnivariateLSTM",
    "lstm_multi": "tsgraft.baselines.plain_lstm.MultivariateLSTM",
    "sgnn": "tsgraft.baselines.sgnn.SGNN",
    "darnn": "tsgraft.baselines.darnn.DARNN",
    "tabl": "tsgraft.baselines.tabl.TABL",
    "mlcnn": "tsgraft.baselines.mlcnn.MLCNN",
    "ttm": "tsgraft.backbones.ttm.TTM",
    "chronos_bolt": "tsgraft.backbones.chronos_bolt.ChronosBolt",
    "chronos2": "tsgraft.backbones.chronos2.Chronos2",
    "moment": "tsgraft.backbones.moment.Moment",
    "timesfm": "tsgraft.backbones.timesfm.TimesFM",
    "mlp": "tsgraft.mal.units.MLP",
    "cnn": "tsgraft.mal.units.CNN",
    "rnn": "tsgraft.mal.units.RNN",
    "random_features": "tsgraft.mal.units.RandomFeatures",
    "file": "tsgraft.data.file.FileDataModule",
    "demo": "tsgraft.data.demo.DemoDataModule",
    "retail": "tsgraft.data.retail.RetailDataModule",
    "sh_traffic": "tsgraft.data.locations.ShanghaiTrafficDataModule",
    "google_flu": "tsgraft.data.locations.GoogleFluDataModule",
    "us_climate": "tsgraft.data.locations.USClimateDataModule",
    "lorenz": "tsgraft.data.chaos.LorenzDataModule",
    "double_pendulum": "tsgraft.data.chaos.DoublePendulumDataModule",
    "triple_pendulum": "tsgraft.data.chaos.TriplePendulumDataModule",
} | {
    name.lower(): f"tsgraft.data.standard.{name}DataModule"
    for name in (
        "ETTh1",
        "ETTh2",
        "ETTm1",
        "ETTm2",
        "Illness",
        "Weather",
        "Exchange",
        "Electricity",
        "Traffic",
    )
}
_BY_PATH = {path: kind for kind, path in KINDS.items()}


def stored(options: Any) -> Any:
    """Options with a `_kind_` for each `_target_`. A user's own class keeps its full name."""
    return _renamed(options, lambda path: _BY_PATH.get(path, path), "_kind_")


def restored(options: Any) -> Any:
    """The inverse of `stored`. It refuses a user's class, under either key, that is not imported yet."""
    return _renamed(options, _path, "_target_")


def _path(kind: str) -> str:
    path = KINDS.get(kind, kind)
    module, _, name = path.replace(":", ".").rpartition(".")
    require(
        path in _BY_PATH or isinstance(getattr(sys.modules.get(module), "__dict__", {}).get(name), type),
        f"{kind} is neither part of this tsgraft nor an imported class. If it is your own, import it first, "
        f"or add 'imports=[{module or 'MODULE'}]' to the command.",
    )
    return path


def _renamed(options: Any, rename: Callable[[str], str], key: str) -> Any:
    if isinstance(options, list | tuple):
        return [_renamed(item, rename, key) for item in options]
    if not isinstance(options, dict):
        return options
    return dict(
        (key, rename(str(value))) if name in ("_kind_", "_target_") else (name, _renamed(value, rename, key))
        for name, value in options.items()
    )
