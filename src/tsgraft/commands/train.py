"""`tsgraft train`: one run, a resumed one, or a sweep."""

import os
import shlex
import sys
from argparse import Namespace
from itertools import count
from pathlib import Path

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch import config as configuration
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import execute
from tsgraft.launch.launchers import Launcher
from tsgraft.launch.plan import Planner, plain_node
from tsgraft.launch.sweep import Sweep
from tsgraft.training.hardware import adopt_srun_tasks, launched_ranks
from tsgraft.training.stopping import stoppable


def train(arguments: list[str]) -> None:
    flags = _flags(arguments)
    overrides = configuration.with_implied(flags.overrides)
    planner = Planner(flags.config_name or "train", flags.config_dir or flags.config_path)
    if flags.cfg or flags.info or flags.hydra_help or flags.shell_completion:
        _show([text for text in arguments if text not in flags.overrides], overrides, planner, flags)
        return
    parsed = configuration.parse(overrides)
    resume = next((o for o in parsed if o.key_or_group == "resume" and o.value() is not None), None)
    with stoppable():
        if resume:
            require(not flags.multirun, "resume= takes one run. A sweep is finished by running it again.")
            _resume(planner, resume, [override for override in parsed if override is not resume])
            return
        hydra = planner.hydra(parsed)
        os.environ.update(plain_node(hydra.job.env_set))
        if flags.multirun or hydra.mode == RunMode.MULTIRUN:
            _sweep(planner, hydra, parsed)
        else:
            job, place = planner.job(overrides), planner.compose(overrides).hydra.run
            dated = "${now:" in str(place._get_node("dir"))
            _single(job, Path(place.dir).expanduser().absolute(), hydra, "new" if dated else "named")


def _flags(arguments: list[str]) -> Namespace:
    flags, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    require(not unknown, f"There is no flag {' '.join(unknown)}. Options are written key=value; see --help.")
    require(not flags.experimental_rerun, "To finish a run, use resume=RUN.")
    require(
        flags.config_name or not flags.config_path, "--config-path needs --config-name; or use --config-dir."
    )
    for directory in filter(None, (flags.config_dir, flags.config_path)):
        require(Path(directory).is_dir(), f"There is no config folder {directory}.")
    return flags


def _show(typed_flags: list[str], overrides: list[str], planner: Planner, flags: Namespace) -> None:
    """Hydra's flags that print and run nothing."""
    import hydra

    if flags.cfg:
        planner.compose(overrides)  # for a plain refusal
    typed, sys.argv = sys.argv, [sys.argv[0], *overrides, *typed_flags]
    try:
        hydra.main(configuration.SEARCH_PATH, "train", "1.3")(lambda config: None)()
    finally:
        sys.argv = typed


def _resume(planner: Planner, resume: Override, changes: list[Override]) -> None:
    typed = resume.value() if isinstance(resume.value(), str) else str(resume.input_line).partition("=")[2]
    path = Path(str(typed)).expanduser().absolute()
    job = planner.resumed(RunFolder(path), changes)
    # Where to run is never read from the folder: a launcher's options hold shell commands.
    where = [o for o in changes if o.key_or_group.startswith(("hydra", "accelerator"))]
    _single(job, path, planner.hydra(where), "resumed")


def _single(job: Job, path: Path, hydra: DictConfig, folder_is: str) -> None:
    adopt_srun_tasks(job.config["accelerator"])
    launcher, first = Launcher(hydra.launcher), os.environ.get("RANK", "0") == "0" or launched_ranks() == 1

    def prepare() -> tuple[RunFolder, bool, bool]:
        created = folder_is == "new" or not path.exists()
        folder = RunFolder(_unused(path) if folder_is == "new" else path)
        if folder_is == "named":
            folder.check_free_for(job)
        if not folder.finished:
            folder.assign(job)
        return folder, created, folder.finished

    if launched_ranks() > 1:
        from tsgraft.core.distributed import from_first_rank
        from tsgraft.training.strategy import join_ranks

        require(
            not launcher.submits, "Ranks started by torchrun or srun cannot submit jobs. Use accelerator=ddp."
        )
        join_ranks()
        folder, created, finished = from_first_rank(prepare)
    else:
        launcher.check(job)
        folder, created, finished = prepare()
    try:
        if not (finished or launcher.submits):
            execute(folder, summary=True)
        elif first:
            _submit_or_recall(folder, launcher)
    except TsgraftError:
        if first and created and not folder.has_results and not launcher.submits:
            folder.discard()
        raise
    except SystemExit:
        if first:
            folder.fail("It was stopped.")
            print(
                f"Stopped. To finish: tsgraft train resume={shlex.quote(str(folder.path))}", file=sys.stderr
            )
        raise


def _submit_or_recall(folder: RunFolder, launcher: Launcher) -> None:
    from tsgraft.report.summary import print_scores

    if folder.finished:
        print("This run is finished already.")
    else:
        print(f"Submitting {folder.path}", flush=True)
        list(launcher.run([folder], folder.path))
        require(folder.finished, str(folder.error))
    print_scores(folder.metrics)
    print(f"Run folder: {folder.path}")


def _unused(path: Path) -> Path:
    """Making the folder is the test, so two runs of the same second cannot both pass it."""
    for number in count(1):
        candidate = path if number == 1 else path.with_name(f"{path.name}_{number}")
        try:
            candidate.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise TsgraftError(
                f"Cannot write {path}: {error.strerror}. Choose another hydra.run.dir."
            ) from None
    return candidate


def _sweep(planner: Planner, hydra: DictConfig, overrides: list[Override]) -> None:
    sweeper = hydra.sweeper._target_.rpartition(".")[2]
    require(sweeper in ("BasicSweeper", "OptunaSweeper"), f"{sweeper} is not supported. Use basic or optuna.")
    sweep = Sweep(planner, hydra, overrides)
    adopt_srun_tasks(sweep.job(sweep.trials[0]).config["accelerator"])
    require(
        launched_ranks() == 1,
        "A sweep cannot run under torchrun or srun. Start it once, with accelerator=ddp or accelerator=slurm.",
    )
    try:
        if sweeper == "BasicSweeper":
            sweep.run_grid()
        else:
            from tsgraft.launch.search import search

            search(sweep, hydra.sweeper)
    except SystemExit:
        print("Stopped. To finish, run the same command again.", file=sys.stderr)
        raise
    if finished := [folder for folder in sweep.folders if folder.finished]:
        from tsgraft.commands.compare import publish

        publish(finished, sweep.path)
    if failed := [folder for folder in sweep.folders if not folder.finished]:
        print(f"tsgraft: {len(failed)} of {len(sweep.folders)} jobs failed:", file=sys.stderr)
        print(*(f"  {sweep.describe(folder)}" for folder in failed), sep="\n", file=sys.stderr)
        raise SystemExit(1)
