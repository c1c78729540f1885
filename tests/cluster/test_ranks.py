"""Two real processes on the CPU."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint

import tsgraft as api
from tests.backbones.tiny import tiny_moment
from tests.series import autoregressive, frame_of
from tests.sweeps.running import FRAGILE, SMALL, assert_same_run, findings, scores
from tests.tracking.offline import runs_in
from tsgraft.core.distributed import map_sharded, rank
from tsgraft.core.forecast import Forecast
from tsgraft.data.demo import DemoDataModule
from tsgraft.launch.folder import RunFolder
from tsgraft.launch.ranks import run_ranks
from tsgraft.mal.block import Block
from tsgraft.mal.module import MAL
from tsgraft.training.strategy import trainer_hardware

GROWTH = [
    f"model.growth.{name}"
    for name in ("max_blocks=2", "warmup_steps=10", "tune_steps=5", "contest_steps=5", "train_steps=40")
]
MODELS = {
    "adapter": [
        "model=linear_ae",
        "model.descent.steps=48",
        "model.descent.check_every=8",
        "model.descent.lr=0.01",
    ],
    "vae": ["model=linear_vae", "model.descent.steps=6", "model.descent.batch_size=1", "model.samples=3"],
    "mal": ["model=mal", "model.lags=2", *GROWTH],
    "graft": ["model=graft", "model.companions=[]", "model.descent.steps=30", "trainer.effort=0.2"],
    "reservoir": ["model=mal_reservoir", "model.hidden=20", "model.embedding=4", "model.max_blocks=2"],
    "moment": ["model=pca", "backbone=moment", "backbone.head_series=64"],
    "lstm": ["model=lstm", "model.hidden=4", "trainer.effort=0.01"],
    "esn": ["model=esn", "model.states=10"],
    "ridge": ["model=ridge"],
}


def data():
    """Blocks have a square to learn, and the graft a lead."""
    driver = autoregressive(902, 0.3)
    return frame_of(driver=driver[2:], square=driver[:-2] ** 2, follower=driver[:-2])


def fit(name, backbone, accelerator):
    return api.fit(data(), *MODELS[name], *backbone, horizon=2, context=32, accelerator=accelerator)


def many_targets():
    """Enough for two ranks to share them out."""
    driver = autoregressive(302, 0.3)
    return frame_of(driver=driver[2:], **{f"y{n}": (driver[:-2] + n / 16) ** 2 for n in range(32)})


def grown_on_many_targets(accelerator):
    """Also says how many targets the first step ran."""
    counts = []

    def count(module, _, output):
        if isinstance(module, Block) and output[1].requires_grad:
            counts.append(len(output[1]))

    with torch.nn.modules.module.register_module_forward_hook(count):
        model = api.fit(many_targets(), *MODELS["mal"], horizon=2, context=8, accelerator=accelerator)
    return torch.tensor(model.predict()["mean"]), model.model.findings["mal"]["totals"], counts[0]


def grown_whole_and_resumed(folder):
    """From checkpoints between two checks, where each rank alone has its targets' latest weights."""

    def grow(step=None):
        torch.manual_seed(0)
        demo = DemoDataModule(rows=300, channels=32, horizon=2, context=16)
        growth = {"max_blocks": 2, "warmup_steps": 6, "contest_steps": 4, "train_steps": 8, "gates": False}
        module = MAL(demo.task, lags=2, hidden=4, growth=growth | {"tune_steps": 8, "tune_information": 0})
        hardware, cluster = trainer_hardware(
            {"device": "cpu", "devices": 2, "strategy": "ddp", "num_nodes": 1}
        )
        saving = ModelCheckpoint(folder / str(step), "{step}", save_top_k=-1, every_n_train_steps=3)
        trainer = Trainer(**hardware, plugins=[cluster], callbacks=[saving], logger=False)
        trainer.fit(module, demo, ckpt_path=step and folder / f"None/step={step}.ckpt", weights_only=True)
        return module.state_dict()

    return [grow(step) for step in (None, 3, 9, 39)]


def fit_and_score_all(folder, backbone):
    torch.set_num_threads(1)
    seed_everything(5)  # each fit has a seed of its own
    results = {}
    for name in MODELS:
        fitted = fit(name, [f"backbone.name={folder}/weights"] if name == "moment" else backbone, "ddp_cpu")
        if rank() == 0:
            fitted.save(folder / name)
        results[name] = {
            "weights": fitted.model.state_dict(),
            "findings": fitted.model.findings,
            "scores": fitted.score(),
            "one window": fitted.score(stride=10_000),
        }
    results["targets"] = grown_on_many_targets("ddp_cpu")
    results["resumed"] = grown_whole_and_resumed(folder / "checkpoints")
    options = [*MODELS["graft"], *backbone, "+model.growth.gates=false"]
    grafted = api.fit(many_targets(), *options, horizon=2, context=32, accelerator="ddp_cpu")
    results["grafted"] = grafted.model.network.state_dict()
    computed = []
    results["lone"] = map_sharded(lambda part: Forecast(torch.ones(1, 2, 3)[part], levels=(0.5,)), 1).mean
    results["rounds"] = [len(batch) for batch in fitted.test_windows()[:5].rounds(2)]
    results["joined"] = map_sharded(lambda part: computed.append(part) or torch.arange(5)[part], 5)
    torch.save(results | {"share": torch.arange(5)[computed[0]]}, folder / f"{rank()}.pt")


@pytest.fixture(scope="module")
def shared(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("ranks")
    tiny_moment(folder / "weights", context=32)
    assert run_ranks(2, fit_and_score_all, folder, tiny_backbone) == 0
    return folder, *(torch.load(folder / f"{number}.pt") for number in range(2))


def test_work_is_split_without_padding(shared):
    _, first, second = shared
    assert (first["share"].tolist(), second["share"].tolist()) == ([0, 1, 2], [3, 4])
    assert first["joined"].tolist() == second["joined"].tolist() == [0, 1, 2, 3, 4]


def test_every_rank_gets_a_whole_batch_and_an_empty_share_adds_nothing(shared):
    for results in shared[1:]:
        assert results["rounds"] == [4, 1]
        assert results["lone"].tolist() == torch.ones(1, 2, 3).tolist()


def test_ranks_share_the_budget_of_batches(shared):
    assert shared[1]["vae"]["findings"]["stages"]["adapter"]["steps"] == 3


@pytest.mark.parametrize("name", MODELS)
def test_ranks_end_with_equal_weights_and_decisions(shared, name):
    _, first, second = shared
    torch.testing.assert_close(first[name]["weights"], second[name]["weights"], rtol=0, atol=0)
    assert repr(first[name]["findings"]) == repr(second[name]["findings"])


def test_those_fits_trained_and_grew(shared):
    found = {name: shared[1][name]["findings"] for name in MODELS}
    assert found["adapter"]["stages"]["adapter"]["best_step"] > 0
    assert found["mal"]["mal"]["totals"]["blocks"] > 0
    assert found["graft"]["gains"][-1]["kept"]


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_scores_the_same_on_one_process_and_on_two(shared, name):
    folder, first, _ = shared
    loaded = api.load(folder / name)
    assert first[name]["one window"]["test/windows"] == 1
    for key, stride in {"scores": 1, "one window": 10_000}.items():
        assert loaded.score(data(), stride) == pytest.approx(first[name][key], rel=1e-4, nan_ok=True)


@pytest.mark.parametrize("name", ["adapter", "mal", "graft"])
def test_two_ranks_learn_what_one_process_does(shared, tiny_backbone, name):
    alone = fit(name, tiny_backbone, "cpu").metrics["val/mse"]
    assert shared[1][name]["findings"]["scores"]["val/mse"] == pytest.approx(alone, rel=0.05)


def test_ranks_that_share_out_the_targets_grow_what_one_process_does(shared):
    forecast, totals, at_once = grown_on_many_targets("cpu")
    assert (at_once, shared[1]["targets"][2], shared[2]["targets"][2]) == (33, 17, 16)
    assert totals["blocks"] == shared[1]["targets"][1]["blocks"] > 33
    torch.testing.assert_close(shared[1]["targets"][0], shared[2]["targets"][0], rtol=0, atol=0)
    torch.testing.assert_close(shared[1]["targets"][0], forecast, rtol=0, atol=0.02)


def test_a_graft_shares_out_its_targets_after_stages_that_share_gradients(shared):
    assert shared[1]["grafted"]["depth"] > 0
    torch.testing.assert_close(shared[1]["grafted"], shared[2]["grafted"], rtol=0, atol=0)


def test_ranks_that_share_out_the_targets_resume_exactly(shared):
    whole, *resumed = shared[1]["resumed"]
    torch.testing.assert_close(resumed, [whole] * 3, rtol=0, atol=0)


def test_the_python_api_refuses_to_start_ranks():
    with pytest.raises(api.TsgraftError, match="torchrun"):
        fit("ridge", [], "ddp_cpu")


def test_a_sweep_has_one_folder_a_job_and_survives_its_ranks_faults(tsgraft):
    command = ["train", "-m", *FRAGILE, *SMALL, "accelerator=ddp_cpu"]
    command += ["model.fault=SIGKILL,bug,SIGTERM", "hydra.sweep.dir=sweep"]
    printed = tsgraft(*command, faults=3, status=143)
    assert "model.fault=SIGKILL  failed: Its process was killed by signal 9" in printed
    assert "model.fault=bug  failed: ZeroDivisionError" in printed
    assert torch.load("sweep/2/checkpoints/last.ckpt")["global_step"] == 14  # the end of that epoch

    tsgraft("train", "resume=sweep/2", "logger=wandb", "logger.log_model=false")
    assert len(runs_in("sweep/2")) == 1
    tsgraft("train", "resume=sweep/1")
    assert_same_run("sweep/1", "sweep/2")
    assert pd.read_csv("sweep/1/logs/version_1/metrics.csv")["test/mse"].count() == 1
    assert len(RunFolder.all_under(Path())) == 3

    tsgraft("train", "resume=sweep/0", "accelerator=cpu")
    # One process takes twice the steps, from wherever the kill left its checkpoint.
    assert scores("sweep/0")["test/mse"] < 1.1 * scores("sweep/1")["test/mse"]
    assert scores("sweep/0")["test/windows"] == scores("sweep/1")["test/windows"]
    assert findings("sweep/0")["stages"]["map"]["steps"] == 40
