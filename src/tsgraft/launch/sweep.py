"""A sweep's folder and its grid. Running the same command again does only what is left."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, product
from pathlib import Path

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from tsgraft.core.errors import require
from tsgraft.launch import config as configuration
from tsgraft.launch.folder import Job, RunFolder, short_hash
from tsgraft.launch.launchers import Launcher
from tsgraft.launch.plan import Planner, values_of


class Sweep:
    def __init__(self, planner: Planner, hydra: DictConfig, typed: Sequence[Override]) -> None:
        self.planner, self.launcher = planner, Launcher(hydra.launcher)
        recipe = configuration.parse(
            [f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items()]
        )
        self.overrides = list({override.key_or_group: override for override in [*recipe, *typed]}.values())
        self.swept = [override.key_or_group for override in self.overrides if override.is_sweep_override()]
        # Every value is tried in as few jobs as hold them all, so that a mistake in the last is found at once.
        self.values = [values_of(override) for override in self.overrides]
        self.trials = [
            [values[min(index, len(values) - 1)] for values in self.values]
            for index in range(max(map(len, self.values), default=1))
        ]
        configuration.check_choices([text for values in self.values for text in values], planner.config_dir)
        for overrides in self.trials:
            self.job(overrides)
        self.name = self._name()
        place = planner.compose(self.trials[0]).hydra.sweep.dir.replace("{name}", self.name)
        self.path = Path(place).expanduser().absolute()
        self.folders: list[RunFolder] = []  # of this command's jobs, so far
        self.announced = False
        self.held = {folder: folder.job.identity for folder in RunFolder.all_under(self.path)}

    def _name(self) -> str:
        """The same for the same jobs, wherever they run."""
        asked = [
            str(override.input_line)
            for override in self.overrides
            if override.is_sweep_override() or not override.key_or_group.startswith(("hydra", "accelerator"))
        ]
        words = re.sub(r"\W", "", "_".join(key.rpartition(".")[2] for key in self.swept[:3])) or "sweep"
        return f"{words}-{short_hash(sorted(asked))}"

    def job(self, overrides: Sequence[str]) -> Job:
        job = self.planner.job(overrides)
        self.launcher.check(job)
        return job

    def run_grid(self) -> None:
        for override in self.overrides:
            require(
                not override.is_interval_sweep(),
                f"{override.input_line} needs a search: add hydra/sweeper=optuna, or list the values.",
            )
        self.run(list(product(*self.values)))

    def run(self, batch: Sequence[Sequence[str]]) -> list[RunFolder]:
        """Each job's folder, once all have ended. Those that are finished already are not run again."""
        jobs = [self.job(overrides) for overrides in batch]
        folders: list[RunFolder] = []
        for overrides, job in zip(batch, jobs, strict=True):
            folders.append(self._place(overrides, job, folders))
        left = [folder for folder in folders if not folder.finished]
        for folder, job in zip(folders, jobs, strict=True):
            if folder in left:
                folder.assign(job, sweep=self.name, swept=self.swept)
        if not self.announced:
            print(f"Sweep folder: {self.path}", flush=True)
            self.announced = True
        self.folders += [folder for folder in folders if folder not in self.folders]
        if len(left) < len(folders):
            print(f"{len(folders) - len(left)} of {len(folders)} jobs are finished already.", flush=True)
        for number, folder in enumerate(self.launcher.run(left, self.path), 1):
            print(f"[{number}/{len(left)}] {self.describe(folder)}", flush=True)
        return folders

    def recall(self, batch: Sequence[Sequence[str]]) -> None:
        """Count jobs that an earlier command ended among this one's."""
        identities = [self.job(overrides).identity for overrides in batch]
        self.folders += [folder for folder, held in self.held.items() if held in identities]

    def _place(self, overrides: Sequence[str], job: Job, taken: list[RunFolder]) -> RunFolder:
        identity = job.identity
        same = [folder for folder, held in self.held.items() if held == identity and folder not in taken]
        if same:
            return same[0]
        folder = next(
            f for f in self._candidates(overrides) if not (f in self.held or f.holds_run or f.has_results)
        )
        self.held[folder] = identity
        return folder

    def _candidates(self, overrides: Sequence[str]) -> Iterator[RunFolder]:
        hydra, seen = self.planner.compose(overrides).hydra, set()
        for number in count():
            hydra.job.num, hydra.job.id = number, str(number)
            name = str(hydra.sweep.subdir)
            # A pattern without the job's number gives one name only.
            yield RunFolder(self.path / (f"{name}_{number}" if name in seen else name))
            seen.add(name)

    def describe(self, folder: RunFolder) -> str:
        job = folder.job
        head = f"{folder.path.relative_to(self.path)}  {' '.join(job.settings(self.swept))}"
        if not folder.finished:
            return f"{head}  failed: {folder.error or 'the cause could not be written down.'}"
        objective = job.config["objective"]
        score = folder.metrics.get(objective)
        return f"{head}  {objective} {'is missing' if score is None else format(score, '.4g')}"
