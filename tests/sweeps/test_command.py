import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweeps.running import FRAGILE, SMALL, contents
from tsgraft.launch.folder import RunFolder
from tsgraft.launch.single import _unused

MISTAKES = {
    "data.horizn=3": "Did you mean data.horizon",
    "model=pca,vae": "add -m",
    "-m model=naive,ridge,vea": "Did you mean vae",
    "-m model=naive seed=0,1,x": "whole number",
    "-m model=vae,pca model.beta=0.1": "no option model.beta",
    "-m model=vae model.beta=interval(0.1,1)": "needs a search",
    "data.path=absent.csv": "no file at",
    "objective=test/mse": "not a validation score",
    "accelerator.strategy=fsdp": "not a choice",
    "accelerator=ddp_cpu accelerator.num_nodes=2": "torchrun",
    "resume=nowhere": "not a run folder",
    "-m model=naive hydra.run.dir=run": "no effect with -m",
    "hydra.sweeper.max_batch_size=2": "no effect without -m",
    "search=vae setting=illness_24,illness_60": "not comparable",
    "search=vae optimizer.lr=0.1": "would override",
    "-m seed=0,1 +foo=1": "Nothing reads foo",
    "logger=wandb logger.project=team/name": "cannot hold /",
    "--model.bta=1": "no option model.bta",
    "hydra/launcher=joblb": "joblib",
    "--multiran": "no flag",
}


@pytest.mark.parametrize(("arguments", "message"), MISTAKES.items())
def test_a_mistake_is_one_line_and_makes_no_folder(tsgraft, arguments, message):
    printed = tsgraft("train", *arguments.split(), status=2)
    assert message in printed
    assert printed.count("\n") == 1
    assert not Path("outputs").exists()


def test_help_and_refusals_do_not_wait_for_heavy_libraries(tmp_path):
    script = """
import contextlib, sys
from tsgraft.commands.cli import main
main(["train", "--help"])
assert "hydra" not in sys.modules
with contextlib.suppress(SystemExit):
    main(["train", "-m", "model=naive", "seed=0,x"])
with contextlib.suppress(SystemExit):
    main(["train", "+foo=1"])
assert not {"torch", "pandas", "optuna"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_hydras_flags_print_and_run_nothing(tsgraft):
    assert "lr: 0.5" in tsgraft("train", "--cfg", "job", *FRAGILE, "model.lr=0.5")
    assert "SlurmLauncher" in tsgraft("train", "accelerator=slurm", "-c", "hydra", "-p", "hydra.launcher")
    assert not Path("outputs").exists()


def test_an_error_in_the_job_is_one_line_and_leaves_no_empty_run(tsgraft):
    printed = tsgraft("train", "model=naive", "data.rows=20", "hydra.run.dir=run", status=2)
    assert printed.startswith("tsgraft: ")
    assert printed.count("\n") == 1
    assert not Path("run").exists()


def test_runs_of_the_same_second_get_different_folders(tsgraft, tmp_path):
    assert len({_unused(tmp_path / "12-00-00") for _ in range(3)}) == 3
    for _ in range(2):
        tsgraft("train", "model=naive", *SMALL, "hydra.run.dir=outputs/${now:%Y}")
    assert sum(folder.finished for folder in RunFolder.all_under(Path("outputs"))) == 2


def test_a_finished_run_is_never_overwritten(tsgraft):
    command = ["train", "model=naive", *SMALL, "hydra.run.dir=run"]
    tsgraft(*command)
    before = contents("run")
    assert "finished already" in tsgraft(*command, "accelerator=cpu")
    assert "differs in seed" in tsgraft(*command, "seed=1", status=2)
    assert "finished already" in tsgraft("train", "resume=run")
    assert contents("run") == before


def test_a_users_own_files_are_not_overwritten(tsgraft):
    Path("forecast.csv").write_text("mine")
    assert "would overwrite" in tsgraft("train", "model=naive", "hydra.run.dir=.", status=2)
    assert Path("forecast.csv").read_text() == "mine"


def test_two_processes_cannot_train_one_folder(tsgraft):
    with RunFolder(Path("run")).locked():
        assert "Another process" in tsgraft("train", "model=naive", "hydra.run.dir=run", status=2)
