import pytest
from pytorch_lightning import Trainer, seed_everything

from tsgraft.adapts.variants import AE, VAE
from tsgraft.backbones.ttm import TTM
from tsgraft.baselines.lstm import LSTM
from tsgraft.data.demo import DemoDataModule
from tsgraft.graft.module import Graft
from tsgraft.mal.module import MAL

DESCENT = {"steps": 20, "check_every": 4, "patience": 9, "lr": 0.01}
GROWTH = {"max_blocks": 2, "warmup_steps": 4, "contest_steps": 4, "train_steps": 12, "tune_steps": 4}
GROWTH |= {"check_every": 4, "min_t": 0, "min_gain": 0.001}
FAMILIES = {
    "ae": (AE, {"descent": DESCENT}),
    "vae": (VAE, {"descent": DESCENT, "samples": 3}),
    "lstm": (LSTM, {"descent": DESCENT, "hidden": 4}),
    "mal": (MAL, {"growth": GROWTH, "lags": 10, "hidden": 4}),
    "graft": (
        Graft,
        {"regressor": DESCENT | {"steps": 16}, "descent": DESCENT | {"steps": 8}, "growth": GROWTH},
    ),
}


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def build(tiny_backbone, monkeypatch):
    """A small module and its data. `subclass` may derive another class from the family's."""
    for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):
        monkeypatch.setenv(name, "0")  # so that what `seed_everything` sets is undone

    def build(family, seed=0, subclass=lambda base: base, batch_size=None, **options):
        seed_everything(seed, verbose=False)
        data = DemoDataModule(rows=500, channels=3, horizon=4, context=32, batch_size=batch_size)
        kind, own = FAMILIES[family]
        backbone = TTM(32, 4, tiny_backbone[1].partition("=")[2])
        frozen = {"graft": [[backbone]], "ae": [backbone], "vae": [backbone]}.get(family, [])
        return subclass(kind)(data.task, *frozen, **own | options), data

    return build


@pytest.fixture
def trainer(tmp_path):
    def trainer(*callbacks, **options):
        quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
        return Trainer(
            accelerator="cpu", default_root_dir=tmp_path, callbacks=[*callbacks], **quiet | options
        )

    return trainer
