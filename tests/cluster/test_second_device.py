"""Every model fits and forecasts on an imitation GPU, which refuses misplaced tensors."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import SingleDeviceStrategy

import tsgraft
from tests.backbones.tiny import tiny_chronos2, tiny_moment
from tests.cluster.second_device import DEVICE, Accelerator, SecondDevice
from tests.series import quantile_columns, seasonal
from tsgraft.launch.groups import choices
from tsgraft.mal.units import Unit

pytestmark = pytest.mark.filterwarnings("ignore::tsgraft.TsgraftWarning")
FRAME = pd.concat(
    [seasonal(260).assign(shop=shop, size=len(shop)) for shop in ("a", "bb")], ignore_index=True
)
FRAME.loc[[40, 230], "c1"] = np.nan
FRAME.loc[100, "c0"] = 500
FRAME["event"] = np.resize(["none", "sale", "none"], len(FRAME))
FRAME.loc[FRAME.groupby("shop").tail(6).index, ["c0", "c1", "c2"]] = np.nan
ROLES = {
    "id_column": "shop",
    "static_covariates": ["size"],
    "known_covariates": ["event"],
    "past_covariates": ["c2"],
}
CASES = [f"model={name}" for name in choices("model")] + [
    "model=mal model.units=[{_target_:tests.cluster.test_second_device.GRU}]",
    "model=linear_ae backbone=moment",
    "model=graft backbone=chronos2",
]


class GRU(Unit):
    vectorised = False

    def __init__(self, lags, width, hidden):
        super().__init__()
        self.layer = torch.nn.GRU(width, hidden, batch_first=True)

    def forward(self, window):
        return self.layer(window)[0][:, -1]


@pytest.fixture(scope="module")
def backbones(tiny_backbone, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("moment", "chronos2")}
    tiny_moment(folders["moment"])
    tiny_chronos2(folders["chronos2"])
    return {f"backbone={name}": [f"backbone.name={folder}"] for name, folder in folders.items()} | {
        "": tiny_backbone
    }


@pytest.fixture
def fit(backbones, monkeypatch):
    def hardware(_):
        return {"strategy": SingleDeviceStrategy(DEVICE, Accelerator())}, LightningEnvironment()

    def fit(case):
        overrides = [*case.split(), *backbones.get(case.split()[-1], backbones[""]), "trainer=debug"]
        overrides += ["model.companions=[]"] * ("model=graft" in case)
        return tsgraft.fit(FRAME, *overrides, horizon=6, context=32, **ROLES)

    monkeypatch.setattr("tsgraft.pipeline.trainer.trainer_hardware", hardware)
    return fit


@pytest.mark.parametrize(
    "misuse",
    [
        lambda there: there + torch.ones(3),
        lambda there: there.numpy(),
        lambda there: torch.ones(3)[there > 0],
        lambda there: torch.nn.GRU(3, 1).eval().to(DEVICE)(there[None]),
    ],
)
def test_the_imitation_refuses_what_cuda_does(misuse):
    with SecondDevice(), pytest.raises((RuntimeError, TypeError), match=r"device|cuDNN"):
        misuse(torch.ones(3).to(DEVICE))


@pytest.mark.parametrize("case", CASES)
def test_a_model_fitted_on_a_second_device_forecasts_alike_on_the_cpu(case, fit, tmp_path):
    with SecondDevice():
        model = fit(case)
        assert model.fitted.calibrator.floor.device == DEVICE
        assert np.isfinite(model.score(stride=9)["test/pinball"])
        assert np.isfinite(quantile_columns(model.predict(by=[]))).all()
        there = model.predict()
        model.save(tmp_path)
    pd.testing.assert_frame_equal(tsgraft.load(tmp_path).predict(FRAME), there, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", ["model=pca", "model=vae", "model=dropout_ae", "model=flow"])
def test_adapters_need_nothing_that_mps_lacks(case, fit):
    with SecondDevice(like_mps=True):
        model = fit(case)
        assert np.isfinite(model.score(stride=9)["test/pinball"])
        assert np.isfinite(model.sample(paths=5)["value"]).all()
