"""A sweep: checked as a whole, run by Hydra's sweeper, and repeatable, as each job finds the folder it had."""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import chain, count, product
from pathlib import Path

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import check_not_read, user_path, writing
from tsgraft.launch.config import compose
from tsgraft.launch.folder import Job, RunFolder, is_incidental, short_hash
from tsgraft.launch.job import on_first_rank
from tsgraft.launch.launcher import launcher_for
from tsgraft.launch.overrides import parse, values_of, written
from tsgraft.launch.plan import Planner
from tsgraft.training.hardware import adopt_srun_tasks

_FREE_DATA_OPTIONS = ("data.context", "data.batch_size", "data.past_covariates", "data.known_covariates")
_OWN_FILES = ("leaderboard.csv", "leaderboard.md", "multirun.yaml", "optimization_results.yaml")


class JobFailed(TsgraftError):
    """The cause is in the job's folder."""


class Sweep:
    def __init__(self, planner: Planner, hydra: DictConfig, typed: Sequence[Override]) -> None:
        self.planner, self.kind = planner, hydra.sweeper["_target_"].rpartition(".")[2]
        recipe = parse([f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()])
        overrides = list({override.key_or_group: override for override in [*recipe, *typed]}.values())
        self.swept = [override.key_or_group for override in overrides if override.is_sweep_override()]
        self.first = [values_of(override)[0] for override in overrides]
        jobs = self._checked_jobs(overrides)
        self.first_job, self.launcher, self.name = jobs[0], launcher_for(hydra, jobs), self._name(overrides)
        place = compose(self.first, planner.engine).hydra.sweep.dir
        self.path = user_path(place.replace("{name}", self.name))
        reads = {job.config["data"].get("path") for job in jobs}
        check_not_read([self.path / name for name in _OWN_FILES], reads)
        chosen_late = {*self.swept, *(o.key_or_group for o in recipe)} & {*jobs[0].choices}
        self.lines = [_deferred(o) if chosen_late else str(o.input_line) for o in typed]

    def _checked_jobs(self, overrides: Sequence[Override]) -> list[Job]:
        grid = self.kind == "BasicSweeper"
        for override in filter(Override.is_sweep_override, overrides):
            key, line = override.key_or_group, override.input_line
            require(not override.is_hydra_override(), f"Hydra's own options cannot be swept: {line}.")
            require(
                not (grid and override.is_interval_sweep()),
                f"{line} needs a search: add hydra/sweeper=optuna, or list the values.",
            )
            require(
                grid or key.partition(".")[0] not in ("data", "setting") or key in _FREE_DATA_OPTIONS,
                f"Scores at different values of {key} are not comparable. Run one search for each.",
            )
        values = [values_of(override) for override in overrides]
        # Every value is first tried in as few jobs as hold them all, so that a mistake in the last is found at once.
        few = [tuple(v[min(n, len(v) - 1)] for v in values) for n in range(max(map(len, values), default=1))]
        every = product(*values) if grid else ()
        return [self.planner.job(lines) for lines in dict.fromkeys(chain(few, every))]

    def _name(self, overrides: Sequence[Override]) -> str:
        """The same for the same jobs, wherever they run."""
        asked = [
            str(override.input_line)
            for override in overrides
            if override.is_sweep_override() or not override.key_or_group.startswith(("hydra", "accelerator"))
        ]
        words = re.sub(r"\W", "", "_".join(key.rpartition(".")[2] for key in self.swept[:3])) or "sweep"
        return f"{words}-{short_hash(sorted(asked))}"

    def make_folder(self) -> None:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        print(f"Sweep folder: {self.path}", flush=True)

    def run(self, added: Sequence[str] = ()) -> None:
        lines = [*self.lines, *added, f"hydra.sweep.dir={written(self.path)}"]
        with suppress(JobFailed):
            self.launcher.multirun(self.planner.engine, self.task, lines)

    def task(self, config: DictConfig) -> float:
        """One job, in the launcher's process for it. It returns the objective."""
        hydra = HydraConfig.get()
        job = self.planner.job_of(config, hydra)
        adopt_srun_tasks(job.config["accelerator"])
        with ExitStack() as turn:
            folder, finished = on_first_rank(lambda: self._take(job, Path(hydra.runtime.output_dir), turn))
            if not finished:
                with suppress(Exception):  # the folder keeps the cause
                    self.launcher.carry_out(folder, self.path)
        print(f"{self.describe(folder)}{'  (finished already)' * finished}", flush=True)
        score = folder.score
        # The basic sweeper would start no batch after one with an error.
        if score is None and (self.kind != "BasicSweeper" or not hydra.sweeper.max_batch_size):
            raise JobFailed(self.describe(folder))
        return math.nan if score is None else score

    def _take(self, job: Job, proposed: Path, turn: ExitStack) -> tuple[RunFolder, bool]:
        """The folder that holds the job, or else Hydra's for it, or else the next free one."""
        marks = {"sweep": self.name, "swept": self.swept, "command": self.launcher.token}
        apart = [key for key in self.swept if is_incidental(key)]
        with FileLock(self.path / ".hydra/placing"):
            held = (f for f in RunFolder.all_under(self.path) if not f.differences(job))
            if not (folder := next((f for f in held if f.job.settings(apart) == job.settings(apart)), None)):
                folder = _first_free(proposed)
                folder.assign(job, **marks)
        if not folder.finished:
            turn.enter_context(FileLock(folder.path / ".hydra/turn"))  # a search may propose a job twice
        if not folder.finished:
            folder.assign(job, **marks)
        return folder, folder.finished

    def describe(self, folder: RunFolder) -> str:
        job = folder.job
        head = f"{folder.path.relative_to(self.path)}  {' '.join(job.settings(self.swept))}"
        if not folder.finished:
            return f"{head}  failed: {folder.error or 'It was killed or cancelled.'}"
        return f"{head}  {job.config['objective']} {math.nan if folder.score is None else folder.score:.4g}"


def _deferred(override: Override) -> str:
    """Hydra first composes without the swept groups, where `model.beta=1` may name nothing. It skips sweeps then."""
    key, line = override.key_or_group, str(override.input_line)
    as_typed = (
        override.is_sweep_override() or override.is_delete() or key.startswith(("hydra", "accelerator"))
    )
    if as_typed or "." not in key:
        return line
    return f"{override.get_key_element()}=choice({override.get_value_element_as_str()})"


def _first_free(proposed: Path) -> RunFolder:
    stem = "" if proposed.name.isdecimal() else f"{proposed.name}_"
    paths = chain([proposed], (proposed.with_name(f"{stem}{number}") for number in count(1)))
    return next(folder for folder in map(RunFolder, paths) if not (folder.holds_run or folder.has_results))
