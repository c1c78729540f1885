import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_poisson_deviance
from torch import nn

from tsgraft.core.errors import TsgraftError
from tsgraft.mal.learner import RowAdamW
from tsgraft.mal.likelihoods import Poisson
from tsgraft.mal.network import Network
from tsgraft.mal.readout import JointRidge
from tsgraft.mal.settings import Growth
from tsgraft.mal.units import CNN, RNN, Unit


class Flat(Unit):
    def __init__(self, lags, width, hidden):
        super().__init__()

    def forward(self, window):
        return window


def with_candidates(network):
    shape = network.shape
    network.grow(
        torch.ones(shape.tasks, dtype=torch.bool), torch.ones(shape.tasks), torch.rand(shape.tasks, 5)
    )
    for block in network.candidates:
        block.weights.data.normal_(std=0.3)
    return network


def two_levels():
    torch.manual_seed(0)
    network = Network(tasks=3, lags=4, features=5, outputs=2)
    for winners in ([0, 1, 2], [2, 2, 0]):
        with_candidates(network).lock(torch.tensor(winners))
        network.settle()
    network.trim()
    return network


@given(st.integers(1, 20))
def test_the_cnn_is_a_dilated_causal_convolution(lags):
    unit, window = CNN(lags, 3, 4), torch.randn(2, lags, 3)
    state = nn.functional.pad(window.mT, (unit.padding, 0))
    for depth, layer in enumerate(unit.layers):
        drive = nn.functional.conv1d(
            state, layer.weight.unflatten(1, (2, -1)).mT, layer.bias, dilation=2**depth
        )
        state = nn.functional.gelu(drive)
    torch.testing.assert_close(unit(window), drive[..., -1].tanh())


def test_the_rnn_is_torchs():
    unit, reference, window = RNN(6, 3, 4), nn.RNN(3, 4, batch_first=True), torch.randn(2, 6, 3)
    weights = unit.input.weight, unit.recurrence.weight, unit.input.bias, torch.zeros(4)
    reference.load_state_dict(dict(zip(reference.state_dict(), weights, strict=True)))
    torch.testing.assert_close(unit(window), reference(window)[0][:, -1])


@torch.no_grad()
def test_batched_blocks_follow_the_papers_equations():
    network, inputs = two_levels(), torch.randn(1, 7, 4, 5)
    batched = network(inputs)
    for task in range(3):
        states, forecast = [], 0
        for block in (block for block in network if task in block.tasks):
            part = {name: x[task] for name, x in block.parts().items()}
            embedded = (inputs[0] * part["mask"]) @ nn.functional.normalize(part["embedding"])
            for state, weight in zip(states, part["connections"], strict=True):
                embedded += (state @ weight)[:, None]
            block.unit.load_state_dict({name: part[f"unit.{name}"] for name in block.unit.state_dict()})
            states.append(block.unit(embedded))
            forecast += states[-1] @ part["output"][:-1] + part["output"][-1]
        torch.testing.assert_close(batched[task], forecast)


def test_groups_of_inputs_stand_for_their_join():
    network, shared, own = two_levels(), torch.randn(1, 7, 4, 3), torch.randn(3, 7, 4, 2)
    joined = torch.cat([shared.expand(3, -1, -1, -1), own], -1)
    torch.testing.assert_close(network((shared, own)), network(joined))


def test_a_rejected_block_leaves_no_trace():
    network, inputs = two_levels(), torch.randn(1, 7, 4, 5)
    before, output = {k: v.clone() for k, v in network.state_dict().items()}, network(inputs)
    with_candidates(network).reject(torch.ones(3, dtype=torch.bool))
    network.settle()
    assert torch.equal(network(inputs), output)
    network.trim()
    torch.testing.assert_close(dict(network.state_dict()), before, atol=0, rtol=0)


def test_a_fresh_network_is_zero_and_takes_a_grown_structure():
    grown, fresh, inputs = two_levels(), Network(3, 4, 5, 2), torch.randn(1, 7, 4, 5)
    assert not fresh(inputs).any()
    fresh.load_state_dict(grown.state_dict())
    assert torch.equal(fresh(inputs), grown(inputs))


def test_a_row_that_sits_steps_out_matches_adamw_on_its_own_steps():
    both = nn.Parameter(torch.randn(2, 9))
    alone, options = (
        nn.Parameter(both.data[1].clone()),
        {"lr": 0.01, "betas": (0.9, 0.99), "weight_decay": 0.1},
    )
    ours, torchs = RowAdamW([both], **options), torch.optim.AdamW([alone], eps=1e-16, **options)
    for wins in (False, True, False, False, True, True):
        both.grad = torch.randn(2, 9) * torch.tensor([[True], [wins]])
        ours.step()
        if wins:
            alone.grad = both.grad[1]
            torchs.step()
    torch.testing.assert_close(both.data[1], alone.data)


def test_block_elimination_solves_the_joint_ridge():
    states, target = torch.randn(3, 1, 80, 6).double().unbind(), torch.randn(80, 2).double()
    expected = Ridge(alpha=0.1 * 80, fit_intercept=False).fit(torch.cat(states, 2)[0].numpy(), target.numpy())
    ridge = JointRidge()
    for state in states:
        ridge.levels.append((*ridge.joined_by(state[0], target), 0.1))
    weights, _ = ridge.solve(target)
    torch.testing.assert_close(weights, torch.from_numpy(expected.coef_.T))


def test_poisson_deviance_is_scikit_learns():
    target, rate = torch.tensor([0.0, 1, 7, 9000]), torch.tensor([0.3, 2, 7, 9100])
    expected = mean_poisson_deviance(target.double(), rate.double())
    assert Poisson().deviance(rate.log(), target).mean() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Network(1, 4, 5, 1, hidden=0), "hidden must be a whole number"),
        (lambda: Network(1, 4, 5, 1, units=[]), "units must be a list"),
        (lambda: Network(1, 4, 5, 1, units=[{"_target_": "torch.nn.Linear"}]), "not a subclass"),
        (lambda: Network(1, 4, 5, 1, units=[{"_target_": "tests.mal.test_network.Flat"}]), "must return"),
        (lambda: Growth.of({"max_block": 1}), "max_blocks"),
        (lambda: Growth(lr=float("nan")), "lr must be a number"),
        (lambda: Growth(likelihood="cauchy"), "gaussian, poisson"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(TsgraftError, match=message):
        make()


def test_the_rnns_own_backward_pass_is_autograds():
    torch.manual_seed(0)
    unit, windows = RNN(5, 3, 4).double(), torch.randn(2, 6, 5, 3, dtype=torch.float64, requires_grad=True)
    weights = {
        name: torch.randn(2, *x.shape).double().requires_grad_() for name, x in unit.named_parameters()
    }
    plain = torch.vmap(lambda own, window: torch.func.functional_call(unit, own, window))(weights, windows)
    fast, inputs = unit.for_tasks(weights, windows), [windows, *weights.values()]
    torch.testing.assert_close(fast, plain)
    pull = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(state, inputs, pull) for state in (fast, plain)))


def test_tasks_run_in_pieces_as_they_do_together(monkeypatch):
    network, inputs = two_levels(), (torch.randn(1, 7, 4, 3), torch.randn(3, 7, 4, 2))
    together = network(inputs)
    monkeypatch.setattr("tsgraft.mal.block._CACHED_VALUES", 1)
    torch.testing.assert_close(network(inputs), together)
