"""MOMENT's head."""

import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from tests.backbones.tiny import waves
from tsgraft.backbones import head
from tsgraft.core.errors import TsgraftError


def batches(count, seed, size=25):
    return [batch.split([64, 20], 1) for batch in waves(count, 84, seed=seed).split(size)]


def test_an_unfitted_head_cannot_forecast(make):
    unfitted = make("moment", fit=False)
    for forecast in unfitted, unfitted.cached:
        with pytest.raises(TsgraftError, match="no head"):
            forecast(waves(1, 64))
    with pytest.raises(TsgraftError, match="validation windows"):
        unfitted.fit_head(batches(4, 0), [])


def test_missing_momentfm_gives_the_command(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "momentfm", None)
    with pytest.raises(TsgraftError, match="pip install --no-deps momentfm"):
        make("moment", fit=False).network()


def test_the_head_learns_waves_despite_gaps_and_loads_into_a_new_object(make):
    fitted, fresh, train = make("moment", fit=False), make("moment", fit=False), batches(150, 1)
    for x, y in train:
        x[0], x[1, :, 0], y[2], y[::2, :9] = torch.nan, 1.0, torch.nan, torch.nan
    with torch.inference_mode():
        fitted.fit_head(iter(train), iter(batches(30, 2)))
    fresh.load_state_dict(fitted.state_dict())
    ((x, y),) = batches(25, 3)
    assert (fitted(x).mean - y).square().mean() < 0.15  # the noise alone gives 0.09, and the mean 1.07
    assert_close(fresh(x.requires_grad_()).mean, fitted(x).mean)


def test_a_second_job_takes_the_head_from_the_cache_unless_its_data_differ(make):
    first, second = make("moment", fit=False, head_series=60), make("moment", fit=False, head_series=60)
    first.fit_head(batches(50, 1), batches(10, 2))
    second.build = None  # it must not need the encoder
    second.fit_head(batches(50, 1, size=7), batches(10, 2))
    assert torch.equal(first.head, second.head)
    with pytest.raises(TsgraftError):
        second.fit_head(batches(50, 5), batches(10, 2))


@pytest.mark.parametrize(("rows", "missing"), [(60, 0.0), (6, 0.0), (60, 0.1)])
def test_ridge_matches_least_squares_on_the_observed_rows(rows, missing, monkeypatch):
    monkeypatch.setattr(head, "_PENALTIES", torch.tensor([0.1]))
    random = np.random.default_rng(0)
    features, target = random.normal(size=(rows, 8)) + 1, random.normal(size=(rows, 2))
    scale = random.uniform(0.5, 2, (rows, 1))
    target[random.random(target.shape) < missing] = np.nan
    parts = ([torch.tensor(part, dtype=torch.float32) for part in (features, scale, target)] for _ in "ab")
    fitted = head.fit_ridge(*parts)

    centred = scale * (features - np.average(features, 0, scale[:, 0] ** 2))
    prior = np.sqrt(0.1 * np.square(centred).sum() / rows) * np.eye(8, 9)
    for step, seen in enumerate(~np.isnan(target.T)):
        design = np.vstack([np.hstack([scale * features, scale])[seen], prior])
        expected = np.linalg.lstsq(design, np.r_[target[seen, step], np.zeros(8)])[0]
        np.testing.assert_allclose(fitted[:, step], expected, atol=1e-3)


def test_two_ranks_fit_the_head_of_one_when_only_one_has_it_cached(make, tmp_path, monkeypatch):
    backbone, data = make("moment", fit=False), (batches(41, 1), batches(11, 2))
    backbone.fit_head(*data)
    x = waves(2, 64)
    expected = backbone(x).mean

    def fit(rank):
        torch.set_num_threads(1)
        if rank:
            monkeypatch.setenv("TSGRAFT_CACHE", "off")
        dist.init_process_group("gloo", init_method=(tmp_path / "meet").as_uri(), rank=rank, world_size=2)
        backbone.head.zero_()
        backbone.fit_head(*data)
        assert_close(backbone(x).mean, expected, atol=1e-3, rtol=0)

    torch.multiprocessing.start_processes(fit, nprocs=2, start_method="fork")
