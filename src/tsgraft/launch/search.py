"""Options that make Hydra's Optuna sweeper continue a study, where it would add `n_trials` to it each time."""

from contextlib import suppress
from typing import Any

import optuna
from omegaconf import DictConfig
from optuna.trial import TrialState

from tsgraft.core.errors import require
from tsgraft.launch.folder import RunFolder, short_hash
from tsgraft.launch.overrides import written
from tsgraft.launch.sweep import Sweep


def search(sweep: Sweep, options: DictConfig) -> None:
    """Run trials until the study holds `n_trials`. Those that a stop left open come first."""
    require(
        sweep.swept or options.search_space or options.custom_search_space,
        "There is nothing to search. Choose search=..., or give a range such as 'KEY=interval(0,1)'.",
    )
    require(options.n_jobs > 0 and options.n_trials > 0, "hydra.sweeper.n_jobs and n_trials must be above 0.")
    require("minimize" in str(options.direction), "hydra.sweeper.direction is minimize: scores are errors.")
    sweep.make_folder()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = options.storage or f"sqlite:///{sweep.path / 'study.db'}"
    storage = optuna.storages.RDBStorage(url)
    name = options.study_name or _name(sweep, storage)
    study = optuna.create_study(storage, study_name=name, direction="minimize", load_if_exists=True)
    study_id = storage.get_study_id_from_name(name)
    for trial in study.get_trials(states=(TrialState.RUNNING,)):
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        storage.set_trial_state(trial_id, TrialState.WAITING)
    left = options.n_trials - sum(trial.state.is_finished() for trial in study.trials)
    settings = {"storage": url, "study_name": name, "n_trials": left}
    if not options.max_failure_rate and "max_failure_rate" not in str(sweep.lines):
        settings["max_failure_rate"] = 1.0
    if "seed" in options.sampler:  # with the same seed, a continued study would repeat its first proposals
        seed = sweep.first_job.config["seed"] if options.sampler.seed is None else options.sampler.seed
        settings["sampler.seed"] = (seed + 100_003 * len(study.trials)) % 2**32
    try:
        if left > 0:
            sweep.run([f"hydra.sweeper.{key}={written(value)}" for key, value in settings.items()])
    except ValueError:
        if {trial.state for trial in study.trials} != {TrialState.FAIL}:  # then the sweeper finds no best
            raise
    with suppress(ValueError):
        best = " ".join(f"{key}={value}" for key, value in study.best_params.items())
        print(f"Best of {len(study.trials)} trials, at {study.best_value:.4g}: {best}")


def _name(sweep: Sweep, storage: Any) -> str:
    """A study is continued if its best trial is still the same run. Another config or data file makes a new one."""
    finished = [folder for folder in RunFolder.all_under(sweep.path) if folder.finished]
    for summary in optuna.get_all_study_summaries(storage):
        if summary.study_name.startswith(sweep.name) and (best := summary.best_trial):
            job = sweep.planner.job([*sweep.first, *(f"{key}={value}" for key, value in best.params.items())])
            if any(folder.score == best.value and not folder.differences(job) for folder in finished):
                return summary.study_name
    return f"{sweep.name}-{short_hash(sweep.first_job.identity)}"
