import json

import pytest
import torch
from matplotlib.image import imread

import tsgraft
from tests.series import seasonal
from tsgraft.adapts.shrinking import earned_share
from tsgraft.commands.compare import publish, run_of
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.tracking.poster import latent_curves
from tsgraft.training.model import forecast


@pytest.fixture
def run(tmp_path):
    def run(recipe, model, seed, val, test, **options):
        config = {
            "seed": seed,
            "stride": 1,
            "objective": "val/mse",
            "data": {"horizon": 24},
            "model": options,
        }
        folder = RunFolder(tmp_path / str(len([*tmp_path.iterdir()])))
        choices = {"model": model, "data": "illness", "backbone": "ttm", "experiment": recipe}
        folder.assign(Job(config, choices, [], None))
        (folder.path / "metrics.json").write_text(json.dumps({"val/mse": val, "test/mse": test}))
        return folder

    return run


def test_the_table_has_means_errors_and_validations_choice(run, tmp_path):
    scores = [("identity", 0, 2, 1.0), ("vae", 0, 1, 2.0), ("vae", 1, 1, 4.0)]
    publish([run("adapts_table", *own) for own in scores], tmp_path)
    row = (tmp_path / "leaderboard.md").read_text().splitlines()[-1]
    assert row == "| illness | 24 | ttm | 1 | 3 ± 1 | vae | 2.902 | 2.461 |"


def test_the_latents_recipe_ends_with_its_curve(run, tmp_path):
    runs = [
        run("adapts_latents", "vae", seed, 1, size + seed, latents=size)
        for size in (10, 2)
        for seed in (0, 2)
    ]
    assert [*latent_curves([*map(run_of, runs)])["vae"].items()] == [(2, (3, 1)), (10, (11, 1))]
    publish(runs, tmp_path)
    assert imread(tmp_path / "adapts_latents.png").std() > 0


def test_a_change_earns_by_how_steady_and_how_long_its_gain_is():
    steady, mixed = torch.ones(24), torch.tensor([3.0, -2, 0.5]).repeat_interleave(8)
    assert (earned_share(steady, 10), earned_share(steady, 30)) == pytest.approx((0.5, 0.9))
    assert earned_share(mixed, 3) == earned_share(-steady, 72) == 0
    assert earned_share(torch.tensor([1.0, 2, 3]), 2) == pytest.approx((1 - 1 / 12) / 26)


def test_an_adapter_keeps_its_earned_share_of_the_way_from_the_identity(tiny_backbone):
    options = ["model=linear_ae", "model.descent.steps=25", "model.descent.lr=0.01", *tiny_backbone]
    whole, shrunk = (
        tsgraft.fit(seasonal(300), *options, f"model.shrink={shrink}", horizon=4, context=16).model
        for shrink in (False, True)
    )
    share, eye = shrunk.findings["stages"]["adapter"]["kept_share"], torch.eye(3)
    assert 0 < share < 1
    torch.testing.assert_close(
        shrunk.adapter.decoder.weight - eye, share * (whole.adapter.decoder.weight - eye)
    )


def test_an_untrained_adapters_noise_does_not_move_its_mean(tiny_backbone):
    options = "model=dropout_ae", "model.dropout=0.5", "model.descent.steps=0", *tiny_backbone
    fitted = tsgraft.fit(seasonal(200), *options, horizon=4, context=16)
    made, bare = (forecast(own, fitted.test_windows()) for own in (fitted.model, fitted.model.bare))
    torch.testing.assert_close(made.samples.mean(-1), bare.mean, atol=1e-4, rtol=1e-4)
    assert made.samples.std(-1).min() > 0
