import pytest
import torch

import tsgraft as api
from tests.cluster.test_ranks import data, fit
from tests.sweeps.running import FRAGILE, SMALL, scores

pytestmark = pytest.mark.gpu


def forecasts(model):
    return model.backtest(data(), stride=5)["mean"].to_numpy()


@pytest.mark.parametrize("name", ["adapter", "mal", "graft", "reservoir", "ridge"])
def test_a_model_fitted_on_a_gpu_forecasts_alike_on_a_cpu(name, tiny_backbone, tmp_path):
    fitted = fit(name, [*tiny_backbone, "accelerator.precision=fp32"], "gpu")
    fitted.save(tmp_path)
    loaded = api.load(tmp_path)
    assert (fitted.fitted.calibrator.floor.device.type, loaded.fitted.calibrator.floor.device.type) == (
        "cuda",
        "cpu",
    )
    assert forecasts(loaded) == pytest.approx(forecasts(fitted), abs=5e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.01), ("bf16", 0.05)])
def test_a_gpu_fit_scores_like_a_cpu_fit(precision, tolerance, tiny_backbone):
    cpu = fit("adapter", [*tiny_backbone, "accelerator.precision=fp32"], "cpu")
    gpu = fit("adapter", [*tiny_backbone, f"accelerator.precision={precision}"], "gpu")
    assert gpu.score()["test/mse"] == pytest.approx(cpu.score()["test/mse"], rel=tolerance)


def test_a_run_stopped_on_a_gpu_resumes_on_a_cpu(tsgraft):
    command = ["train", *FRAGILE, *SMALL, "model.fault=SIGTERM"]
    tsgraft(*command, "accelerator=cpu", "hydra.run.dir=cpu")
    tsgraft(*command, "accelerator=gpu", "hydra.run.dir=run", faults=1, status=143)
    tsgraft("train", "resume=run", "accelerator=cpu")
    assert scores("run")["test/mse"] == pytest.approx(scores("cpu")["test/mse"], rel=0.01)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_all_gpus_score_like_one(tsgraft):
    tsgraft("train", "-m", *FRAGILE, *SMALL, "accelerator=gpu,ddp", "hydra.sweep.dir=sweep")
    assert scores("sweep/1")["test/mse"] == pytest.approx(scores("sweep/0")["test/mse"], rel=0.01)
