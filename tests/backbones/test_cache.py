"""The shared disk cache, as jobs use and damage it."""

import pickle
import sqlite3
from contextlib import closing

import pytest
import torch
from torch.testing import assert_close

from tests.backbones.tiny import tiny_ttm, waves
from tsgraft.backbones import cache


def computed(backbone, x):
    """How many windows `cached` has to compute. It must be right either way."""
    counts = []
    with backbone.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0]))):
        forecast = backbone.cached(x)
    assert_close(forecast.mean, backbone(x).mean, atol=0.1 if backbone.precision == "bf16" else 1e-4, rtol=0)
    return sum(counts)


def edit(statement, *values):
    cache._open.cache_clear()
    with closing(sqlite3.connect(cache.folder() / "cache.db")) as database, database:
        database.execute(statement, values)


def test_only_new_windows_are_computed_and_a_full_hit_loads_no_weights(make):
    x = waves(6, 64)
    assert computed(make("chronos_bolt"), x[[0, 1, 1, 2]]) == 3
    assert computed(make("chronos_bolt"), x.flip(0)) == 3
    unloaded = make("chronos_bolt")
    unloaded.build = None
    assert unloaded.cached(x).quantiles.shape == (6, 20, 3, 9)


@pytest.mark.parametrize("change", [{"horizon": 21}, {"context": 40}, {"precision": "bf16"}, {"recall": 8}])
def test_other_settings_miss(make, change):
    assert computed(make("chronos_bolt"), waves(2, 64)) == 2
    assert computed(make("chronos_bolt", **change), waves(2, 64)) == 2


def test_other_weights_in_the_same_folder_miss_and_so_does_another_head(make, tmp_path):
    x = waves(2, 64)
    for prefix in False, True:
        assert computed(make("ttm", name=tiny_ttm(tmp_path / "model", frequency_prefix=prefix)), x) == 2
    moment = make("moment")
    assert computed(moment, x) == 2
    moment.head += 1
    assert computed(moment, x) == 2


@pytest.mark.parametrize("damage", ["overwritten", "cut", "swapped", "table", "settings", "pickle"])
def test_damage_is_repaired(make, damage, tmp_path):
    backbone, x, file = make("ttm"), waves(40, 64), cache.folder() / "cache.db"
    backbone.cached(x)
    cache._open(cache.folder(), cache._size_limit()).close()
    if damage == "overwritten":
        file.write_bytes(b"not a database" * 999)
    elif damage == "cut":
        file.write_bytes(file.read_bytes()[:9000])
    elif damage == "swapped":
        edit("UPDATE Cache SET value = (SELECT value FROM Cache LIMIT 1)")
    elif damage == "table":
        edit("ALTER TABLE Cache DROP COLUMN value")
    elif damage == "settings":
        edit("UPDATE Settings SET value = 'unheard of' WHERE key = 'eviction_policy'")
    else:

        class Marker:
            def __reduce__(self):
                return (tmp_path / "unpickled").touch, ()

        edit("UPDATE Cache SET mode = 4, value = ?", pickle.dumps(Marker()))
    assert computed(backbone, x) >= 39
    assert computed(backbone, x) == 0
    assert not (tmp_path / "unpickled").exists()


def test_off_or_unusable_just_computes(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for place in "off", "file":
        monkeypatch.setenv("TSGRAFT_CACHE", place)
        assert [computed(make("ttm"), waves(2, 64)) for _ in range(2)] == [2, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_oldest_entries_make_room(monkeypatch):
    monkeypatch.setenv("TSGRAFT_CACHE_MB", "1")
    for index in range(100):
        cache.write({str(index): torch.zeros(10_000)})
    assert list(cache.read(["0", "99"])) == ["99"]
    assert cache._open(cache.folder(), 1 << 20).volume() <= 1 << 20


def test_concurrent_writers_lose_nothing():
    def write(writer):
        for index in range(30):
            value = torch.full((500,), float(index))
            cache.write({f"{writer} {index}": value, f"shared {index}": value})

    torch.multiprocessing.start_processes(write, nprocs=3, start_method="fork")
    found = cache.read([f"{writer} {index}" for writer in (0, 1, 2, "shared") for index in range(30)])
    assert len(found) == 120
    assert all((value == int(key.split()[1])).all() for key, value in found.items())
