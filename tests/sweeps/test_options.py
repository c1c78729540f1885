"""No option is accepted and then ignored."""

import re
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

import tsgraft as api
from tests.series import seasonal
from tests.sweeps.running import ROOT, SMALL
from tsgraft.launch import config
from tsgraft.launch.folder import RunFolder, flattened
from tsgraft.launch.overrides import parse, with_implied, written
from tsgraft.pipeline import fit as fitting

TRAINING = [
    ("+optimizer=sgd", {"optimizer": "sgd"}, "optimizer._target_", "torch.optim.SGD"),
    ("+callbacks=early_stopping", {"callbacks": "early_stopping"}, "callbacks.early_stopping.patience", 3),
    (
        "callbacks=[early_stopping,lr_monitor]",
        {"callbacks": ["early_stopping", "lr_monitor"]},
        "callbacks.lr_monitor.logging_interval",
        "epoch",
    ),
    ("+optimizer.lr=0.1", {"optimizer.lr": 0.1}, "optimizer.lr", 0.1),
    (
        "+trainer.gradient_clip_val=0.5",
        {"trainer": {"gradient_clip_val": 0.5}},
        "trainer.gradient_clip_val",
        0.5,
    ),
    ("+trainer.limit_val_batches=2", {"trainer.limit_val_batches": 2}, "trainer.limit_val_batches", 2),
]


class Reached(BaseException):
    pass


@pytest.fixture
def reaching_fit(monkeypatch):
    """Calls something, and returns the config with which it would have fitted."""

    def stop(config, *others, **more):
        raise Reached(config)

    def call(function, *arguments, **options):
        with pytest.raises(Reached) as reached:
            function(*arguments, **options)
        return reached.value.args[0]

    monkeypatch.setattr(fitting, "fit", stop)
    monkeypatch.setattr("tsgraft.launch.run.fit", stop)
    return call


@pytest.mark.parametrize(("override", "keywords", "key", "value"), TRAINING)
def test_training_options_reach_the_fit(tsgraft, reaching_fit, override, keywords, key, value):
    assert flattened(reaching_fit(tsgraft, "train", "model=lstm", *SMALL, override))[key] == value
    assert flattened(reaching_fit(api.fit, seasonal(), "model=lstm", override))[key] == value
    assert flattened(reaching_fit(api.fit, seasonal(), model="lstm", **keywords))[key] == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+foo=1", "Nothing reads foo"),
        ("~objective", "needs objective"),
        ("+name=x", "Nothing reads name"),
        ("+accelerator.x=1", "Nothing reads accelerator.x"),
        ("logger=csv +logger.project=x", "Nothing reads logger.project"),
        ("++calibration.x=1", "Nothing reads calibration.x"),
        ("model=lstm optimizer.lr=0.1 model.descent.lr=0.2", "would override model.descent.lr"),
        ("model=mal +optimizer.weight_decay=0 model.growth.weight_decay=1", "would override model.growth"),
        ("+callbacks=early_stopping +callbacks=lr_monitor", "chosen twice"),
    ],
)
def test_an_option_that_nothing_would_read_is_refused(overrides, message):
    with pytest.raises(api.TsgraftError, match=message):
        config.compose(with_implied(overrides.split()))


def test_an_added_key_may_serve_an_interpolation():
    assert config.plain(config.compose(["+days=7", "data.horizon=${days}"]))["data"]["horizon"] == 7


def test_a_backbone_without_effect_is_pointed_out(tsgraft):
    assert "backbone=moment has no effect" in tsgraft("train", "model=naive", "backbone=moment", *SMALL)
    assert "no effect" not in tsgraft("train", "model=naive", *SMALL)


@pytest.mark.parametrize(
    "option",
    ["stride=2", "resume=run", "objective=val/mae", "hydra.run.dir=x", "hydra/launcher=joblib", "search=vae"],
)
def test_fit_refuses_what_only_the_command_does(option):
    with pytest.raises(api.TsgraftError, match="fit takes no"):
        api.fit(seasonal(), option)


@pytest.mark.parametrize(
    "value", ["Größe (m²)", "it's", "a\\", "${seed}", "\\${x}", "1", ["a,b", 2], 1e-7, None]
)
def test_a_keywords_value_arrives_as_it_is(value):
    (override,) = parse([f"data.targets={written(value)}"])
    assert config.plain(config.compose(["data=file", override.input_line]))["data"]["targets"] == value


@pytest.fixture
def own_configs(tmp_path):
    folder = tmp_path / "my conf (new)"
    (folder / "backbone").mkdir(parents=True)
    (folder / "backbone/mine.yaml").write_text("defaults: [ttm, _self_]\nmemory_mb: 7\n")
    (folder / "app.yaml").write_text("defaults: [train, _self_]\nseed: 9\n")
    return folder


def test_a_companion_may_come_from_the_users_folder(tsgraft, reaching_fit, own_configs):
    options = {"config_dir": own_configs, "model.companions": ["mine"]}
    assert reaching_fit(api.fit, seasonal(), **options)["backbones"][1]["memory_mb"] == 7
    reaching_fit(tsgraft, "train", "-cd", own_configs, "model.companions=[mine]", "hydra.run.dir=run")
    assert reaching_fit(tsgraft, "train", "resume=run")["backbones"][1]["memory_mb"] == 7


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_a_primary_config_may_be_the_users(tsgraft, own_configs, flag):
    tsgraft(
        "train", "-m", flag, own_configs, "--config-name=app", "model=naive", *SMALL, "hydra.sweep.dir=out"
    )
    assert RunFolder(Path("out/0")).job.config["seed"] == 9


def test_fit_works_inside_a_users_hydra_app(tmp_path, monkeypatch):
    (tmp_path / "app.yaml").write_text(yaml.safe_dump({"steps": 4, "job": "${hydra:job.name}"}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["app", "hydra/job_logging=none", "hydra/hydra_logging=none"])
    seen = []

    def state():
        composed = hydra.compose("app", return_hydra_config=True).hydra
        return (
            GlobalHydra.instance().hydra,
            HydraConfig.get(),
            composed.job.name,
            composed.runtime.version_base,
        )

    @hydra.main(str(tmp_path), "app", "1.2")
    def app(options):
        seen.append(state())
        assert api.fit(seasonal(), model="naive", horizon=options.steps).task.horizon == 4
        seen.append(state())

    app()
    assert seen[0] == seen[1]


def test_no_private_part_of_a_library_is_used():
    private = re.compile(r"(hydra|omegaconf|wandb)\w*(\.\w+)*\.(_[a-z]|sdk)|\._(get_node|to_model)")
    assert [path for path in (ROOT / "src").rglob("*.py") if private.search(path.read_text())] == []
