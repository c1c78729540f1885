"""MAL as published, and the recipes of the paper's tables and figures."""

import dataclasses
import json
import math

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from torch import nn

import tsgraft
from tests.mal.planted import Grower, planted
from tests.series import frame_of
from tsgraft.commands.cli import main
from tsgraft.commands.compare import publish
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.mal.analysis import example_capacities, normalised_error
from tsgraft.mal.information import linear_capacity
from tsgraft.report.paper_figures import PAPER_FIGURES

BRIEF = {"warmup_steps": 2, "contest_steps": 2, "train_steps": 2, "tune_steps": 2, "max_blocks": 3}


@pytest.fixture(scope="module")
def published():
    """A walk that another channel leads by two steps, beside an idle one."""
    lead, idle, shocks = np.random.default_rng(0).normal(size=(3, 700))
    frame = frame_of(walk=(np.roll(lead, 2) + 0.2 * shocks).cumsum(), lead=lead, idle=idle)
    growth = [f"model.growth.{option}" for option in ("max_blocks=3", "min_information=0", "mask_l1=1")]
    roles = {"targets": ["walk"], "past_covariates": ["lead", "idle"]}
    return tsgraft.fit(frame, "model=mal_paper", *growth, **roles, horizon=1, context=4)


def test_the_blocks_alone_learn_what_the_last_value_lacks(published):
    model, scores = published.model, published.score()
    assert (model.start, model.wide, published.fitted.refitted) == (None, None, model)
    assert scores["test/rmse_raw"] < 0.35 < 0.9 < scores["test/persistence/rmse_raw"]  # the noise gives 0.2


def test_no_mask_drops_the_targets_own_history(published):
    findings = published.model.findings["mal"]
    assert findings["features"] == ["walk", "lead", "idle", "own value"]
    masks = [dict(block["mask"]) for block in findings["targets"][0]["blocks"]]
    assert len({mask[3] for mask in masks}) == 1
    assert 2 not in masks[0]


@pytest.mark.parametrize(("min_information", "blocks"), [(0, 3), (1, 1)])
def test_without_gates_a_useless_block_stays(min_information, blocks):
    noise = planted(lambda x: 0 * x[:, 0, 0], count=400)
    (task,) = (
        Grower(noise, gates=False, min_gain=0.5, min_information=min_information, **BRIEF).grown().summary
    )
    assert (len(task["blocks"]), task["rejected"]) == (blocks, [])


def test_the_example_capacities_are_those_of_torchs_layers():
    cnn, rnn, *_ = example_capacities().values()
    state = torch.eye(16)[:, None]
    for depth in range(4):
        state = nn.functional.conv1d(state, torch.tensor([[[0.4, 0.6]]]), dilation=2**depth)
    torch.testing.assert_close(cnn, linear_capacity(state.flatten()))
    older = sum(0.95 ** (2 * lag) for lag in range(1, 16))
    assert rnn[-1] == pytest.approx(math.log(1 + 1 / older) / 2)


def test_the_normalised_error_runs_from_the_least_to_the_most():
    assert normalised_error(torch.tensor([[5.0, 2], [2, 2], [1, 2]])).tolist() == [[1, 0], [0.25, 0], [0, 0]]


def test_the_figures_show_the_planted_lag_and_the_true_path(published):
    for recipe in ("mal_fig7", "mal_fig8"):
        panels = PAPER_FIGURES[recipe]([published]).axes
        dots = panels[0].collections[0]
        assert (len(panels), dots.get_offsets()[dots.get_sizes().argmax()].tolist()) == (3, [1, 2])
    actual, made = (line.get_ydata() for line in PAPER_FIGURES["mal_fig5"]([published]).axes[1].lines)
    assert np.square(actual - made).mean() ** 0.5 == pytest.approx(
        published.score()["test/rmse_raw"], rel=1e-3
    )
    mean = PAPER_FIGURES["mal_fig6"]([published]).axes[0].lines[-1].get_ydata()
    assert (len(mean), mean.min(), mean.max()) == (3, 0, 1)
    assert len(PAPER_FIGURES["mal_fig3"]([published]).axes) == 4 + 3


@pytest.mark.parametrize("recipe", PAPER_FIGURES)
def test_every_figure_is_drawn_from_a_saved_model(published, recipe, tmp_path):
    published.save(tmp_path)
    loaded = dataclasses.replace(tsgraft.load(tmp_path), table=published.table)
    assert len(PAPER_FIGURES[recipe]([loaded]).axes) == len(PAPER_FIGURES[recipe]([published]).axes)


def test_a_recipe_ends_with_its_figure_and_the_run_says_what_it_dropped(tmp_path):
    small = ["data=demo", "data.rows=300", "data.channels=2", "data.context=8", "data.horizon=1"]
    main(
        [
            "train",
            "experiment=mal_fig6",
            *small,
            "trainer=debug",
            "model.max_features=1",
            f"hydra.sweep.dir={tmp_path}",
        ]
    )
    assert imread(tmp_path / "mal_fig6.png").std() > 0
    assert "read 1 of 2 features" in (tmp_path / "0/report.html").read_text()


def test_the_table_has_the_papers_rows_with_our_means_beside_its_figures(tmp_path):
    def run(name, model, rmse, seed=0, val=1.0, **options):
        config = {
            "seed": seed,
            "stride": 1,
            "objective": "val/rmse_raw",
            "data": {"horizon": 20},
            "model": options,
        }
        folder = RunFolder(tmp_path / name)
        folder.assign(Job(config, {"model": model, "data": "lorenz", "experiment": "mal_table3"}, [], None))
        scores = {"val/rmse_raw": val, "test/rmse_raw": rmse, "test/mae_raw": rmse / 2}
        (folder.path / "metrics.json").write_text(json.dumps(scores))
        return folder

    lucky = run("d", "esn", 0.1, val=2.0, states=9)
    publish([run("a", "esn", 2.0), run("b", "esn", 4.0, seed=1), run("c", "naive", 8.0), lucky], tmp_path)
    rows = (tmp_path / "leaderboard.md").read_text().partition("Table III")[2].splitlines()[4:]
    assert [row.split(" | ")[:6] for row in rows] == [
        ["| LSTM (lstm_multi)", "not run", "9.285", "not run", "7.308", "not run"],
        ["| RC-ESN (esn)", "3 ± 1", "1.475", "1.5 ± 0.5", "1.137", "not run"],
        ["| MAL (mal_reservoir)", "not run", "0.964", "not run", "0.427", "not run"],
        ["| naive", "8", "", "4", "", "not run"],
    ]
