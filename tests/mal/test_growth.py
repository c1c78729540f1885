from dataclasses import replace

import pytest
import torch
from pytorch_lightning.callbacks import Callback, Checkpoint
from torch import nn

from tests.mal.planted import Grower, planted
from tsgraft.core.errors import TsgraftError
from tsgraft.mal.analysis import error_by_level, saliency
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.units import Unit

QUICK = {"warmup_steps": 6, "contest_steps": 6, "train_steps": 12, "tune_steps": 6, "check_every": 3}
QUICK |= {"max_blocks": 2, "lr": 0.01}


class Gated(Unit):
    """A user's unit, on a layer that vmap cannot batch."""

    vectorised = False

    def __init__(self, lags, width, hidden, layers=1):
        super().__init__()
        self.gru = nn.GRU(width, hidden, layers, batch_first=True)

    def forward(self, window):
        return self.gru(window)[0][:, -1]


class Blind(Unit):
    def __init__(self, lags, width, hidden):
        super().__init__()
        self.hidden = hidden

    def forward(self, window):
        return window.new_zeros(len(window), self.hidden)


def linear(x):
    return x[:, -1, 2] - x[:, -2, 5]


def bent(x):
    return x[:, -1, 1] + x[:, -3, 4].abs()


def nothing(x):
    return 0 * x[:, 0, 0]


class Watcher(Callback):
    """Before each step: the phase, and every block's weights and Adam state."""

    def __init__(self, folder):
        self.folder, self.seen, self.checkpoints = folder, [], {}

    def on_train_batch_start(self, trainer, module, *_):
        self.policy = next(c for c in trainer.callbacks if isinstance(c, GrowthCallback))
        rows = []
        for block in module.stage.learning:
            state = trainer.optimizers[0].state.get(block.weights, {})
            rows.append(torch.cat([block.weights.data, *state.values()], 1)[block.tasks])
        first = [block.weights.data[block.tasks] for block in module.network.at(0)]
        self.seen.append(
            {"phase": self.policy.phase, "attempt": self.policy.attempts, "rows": rows, "first": first}
        )

    def on_train_batch_end(self, trainer, module, *_):
        self.seen[-1]["losses"] = getattr(module.stage, "losses", None)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    class Saver(Checkpoint):  # Lightning runs these after all other callbacks
        def on_train_batch_end(self, trainer, *_):
            if watcher.policy.steps == 2:
                path = watcher.checkpoints.setdefault(
                    (watcher.policy.attempts, watcher.policy.phase, watcher.policy.steps),
                    watcher.folder / f"{trainer.global_step}.ckpt",
                )
                trainer.save_checkpoint(path)

    watcher = Watcher(tmp_path_factory.mktemp("growth"))
    return Grower(planted(linear, bent, nothing), **QUICK).grown(callbacks=[watcher, Saver()]), watcher


def steps_in(watcher, phase, attempt):
    pairs = zip(watcher.seen, watcher.seen[1:], strict=False)
    found = [(a, b) for a, b in pairs if {(s["phase"], s["attempt"]) for s in (a, b)} == {(phase, attempt)}]
    assert found
    return found


def changed(before, after):
    return torch.stack([(a != b).any(1) for a, b in zip(before["rows"], after["rows"], strict=True)])


def test_all_candidates_warm_up_and_then_only_the_winner_trains(watched):
    grower, watcher = watched
    assert all(changed(*pair).all() for pair in steps_in(watcher, "warmup", 1)[1:])
    for before, after in steps_in(watcher, "contest", 1):
        assert torch.equal(changed(before, after), before["losses"] == before["losses"].amin(0))
    for task in grower.summary[:2]:
        wins = task["blocks"][0]["wins"]
        assert sum(wins.values()) == 6
        assert task["blocks"][0]["unit"] == max(wins, key=wins.get)


def test_the_lock_leaves_one_unit_a_task(watched):
    assert sum(map(len, steps_in(watched[1], "train", 1)[0][0]["rows"])) == 3


def test_earlier_blocks_are_frozen_until_post_tuning(watched):
    grower, watcher = watched
    frozen = steps_in(watcher, "warmup", 2)[0][0]["first"]
    torch.testing.assert_close(steps_in(watcher, "train", 2)[-1][1]["first"], frozen, atol=0, rtol=0)
    tuned = steps_in(watcher, "tune", 2)[0][1]["first"]
    for block, before, after in zip(grower.network.at(0), frozen, tuned, strict=True):
        related = [grower.summary[task]["blocks"][-1]["post_tuned"] == [1] for task in block.tasks]
        assert (before != after).any(1).tolist() == related


def test_each_task_stops_by_itself_and_the_summary_is_true(watched):
    grower, _ = watched
    assert [len(task["blocks"]) for task in grower.summary] == [2, 2, 0]
    assert len(grower.summary[2]["rejected"]) == 1
    val = grower.examples[1]
    errors = error_by_level(grower.network, val)
    torch.testing.assert_close(
        errors[-1], (grower.network(val.inputs) - val.target).square().mean((1, 2)).sqrt()
    )
    for task, (first, *_, last) in zip(grower.summary, errors.T.square().tolist(), strict=True):
        assert task["validation_loss"][0] == pytest.approx(first, rel=1e-3)
        assert task["validation_loss"][-1] == pytest.approx(last, rel=1e-3)


@pytest.mark.parametrize("place", [(1, "contest", 2), (2, "warmup", 2), (2, "train", 2), (2, "tune", 2)])
def test_a_resumed_fit_ends_with_the_same_bits(watched, place):
    grower, watcher = watched
    resumed = Grower(planted(linear, bent, nothing), **QUICK).grown(checkpoint=watcher.checkpoints[place])
    torch.testing.assert_close(resumed.network.state_dict(), grower.network.state_dict(), atol=0, rtol=0)
    assert resumed.summary == grower.summary


@pytest.mark.parametrize(("steps", "blocks"), [(4, 0), (20, 1), (28, 1), (50, 2)])
def test_a_trainers_limit_leaves_only_judged_blocks(steps, blocks):
    grower = Grower(planted(linear), **QUICK).grown(max_steps=steps)
    assert len([*grower.network]) == len(grower.summary[0]["blocks"]) == blocks


def test_saliency_finds_the_planted_lags_and_gradient_alone_finds_the_map():
    grower = Grower(planted(linear), max_blocks=1, train_steps=60, output="gradient").grown()
    assert grower.summary[0]["validation_loss"][1] < 0.13  # the noise alone gives 0.09
    assert sorted(grower.summary[0]["features"]) == [2, 5]
    cells = saliency(grower.network, grower.examples[1].inputs, task=0)[0]
    assert (cells > 0.5).nonzero().tolist() == [[2, 5], [3, 2]]
    assert sorted(cell[:2] for cell in grower.summary[0]["blocks"][0]["saliency"][0][:2]) == [[1, 2], [2, 5]]


def test_a_users_unit_joins_the_pool_and_wins_on_merit():
    units = [
        {"_target_": "tests.mal.test_growth.Blind"},
        {"_target_": "tests.mal.test_growth.Gated", "layers": 2},
    ]
    grower = Grower(planted(linear, bent), options={"units": units}, **QUICK | {"max_blocks": 1}).grown()
    assert [task["blocks"][0]["unit"] for task in grower.summary] == ["Gated", "Gated"]


def test_a_gain_in_one_fold_alone_is_not_kept():
    examples = planted(linear)
    examples.target[:, 1500:1840] *= -0.05
    grower = Grower(
        examples, **QUICK | {"max_blocks": 1, "min_t": 0, "lr": 0.002, "output": "gradient"}
    ).grown()
    (rejected,) = grower.summary[0]["rejected"]
    assert rejected["gain"] > 0.01
    assert rejected["folds_won"] == pytest.approx(1 / 3, abs=1e-3)


def test_poisson_blocks_learn_a_log_rate_past_missing_targets():
    examples = planted(lambda x: 1 + 0.7 * x[:, -1, 3], noise=0)
    counts = torch.poisson(examples.target.exp(), torch.Generator().manual_seed(0))
    counts[:, ::5] = torch.nan
    grower = Grower(
        replace(examples, target=counts), max_blocks=1, train_steps=60, likelihood="poisson"
    ).grown()
    assert (grower.network(examples.inputs) - examples.target).abs().mean() < 0.15


def test_a_loss_that_is_not_finite_stops_the_fit():
    examples = planted(linear)
    examples.inputs[:, ::2] = torch.nan
    with pytest.raises(TsgraftError, match="not finite"):
        Grower(examples, **QUICK).grown()
