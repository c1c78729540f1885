"""An Optuna search on a validation score, with the options of `hydra/sweeper=optuna`.

The plugin's own loop starts again at job 0 and repeats its seeded proposals, so it cannot resume.
"""

import warnings
from typing import Any

import optuna
import yaml
from hydra.utils import instantiate
from hydra_plugins.hydra_optuna_sweeper._impl import create_optuna_distribution_from_override
from omegaconf import DictConfig
from optuna.trial import TrialState

from tsgraft.core.errors import require
from tsgraft.core.files import replacing
from tsgraft.launch.folder import short_hash
from tsgraft.launch.sweep import Sweep

_FREE_DATA_OPTIONS = ("data.context", "data.batch_size", "data.past_covariates", "data.known_covariates")


def search(sweep: Sweep, options: DictConfig) -> None:
    """Run trials until the study holds `n_trials`. Those that a stop left open are finished first."""
    _check(sweep, options)
    swept = [override for override in sweep.overrides if override.is_sweep_override()]
    fixed = [str(override.input_line) for override in sweep.overrides if not override.is_sweep_override()]
    space = {o.get_key_element(): create_optuna_distribution_from_override(o) for o in swept}
    first = sweep.job(sweep.trials[0])
    objective, study = first.config["objective"], _study(sweep, options, first.identity)

    def overrides(trial: Any) -> list[str]:
        return fixed + [f"{key}={value}" for key, value in trial.params.items()]

    sweep.recall([overrides(trial) for trial in study.trials if trial.state.is_finished()])
    while True:
        batch: list[Any] = study.get_trials(states=(TrialState.RUNNING,))
        for _ in range(min(options.n_jobs - len(batch), options.n_trials - len(study.trials))):
            # Seeded by the trial's number, a resumed study proposes what an unbroken one would.
            seed = options.sampler.seed if options.sampler.seed is not None else first.config["seed"]
            with warnings.catch_warnings(action="ignore"):
                study.sampler = instantiate(
                    options.sampler, seed=(seed * 100_003 + len(study.trials)) % 2**32
                )
                batch.append(study.ask(space))
        if not batch:
            break
        folders = sweep.run([overrides(trial) for trial in batch])
        for trial, folder in zip(batch, folders, strict=True):
            score = folder.metrics.get(objective) if folder.finished else None
            study.tell(trial.number, score, TrialState.FAIL if score is None else TrialState.COMPLETE)
    if study.get_trials(states=(TrialState.COMPLETE,)):
        best = {"name": "optuna", "best_params": study.best_params, "best_value": study.best_value}
        with replacing(sweep.path / "optimization_results.yaml") as temporary:
            temporary.write_text(yaml.safe_dump(best, sort_keys=False), encoding="utf-8")
        settings = " ".join(f"{key}={value}" for key, value in study.best_params.items())
        print(f"Best of {len(study.trials)} trials, {objective} {study.best_value:.4g}: {settings}")


def _check(sweep: Sweep, options: DictConfig) -> None:
    require(
        sweep.swept,
        "There is nothing to search. Choose search=..., or give a range such as 'KEY=interval(0,1)'.",
    )
    for key in sweep.swept:
        require(
            key.partition(".")[0] != "data" or key in _FREE_DATA_OPTIONS,
            f"Scores at different values of {key} are not comparable. Run one search for each.",
        )
    require(options.n_jobs > 0 and options.n_trials > 0, "hydra.sweeper.n_jobs and n_trials must be above 0.")
    require(
        "minimize" in str(options.direction),
        "Every objective is an error: hydra.sweeper.direction is minimize.",
    )
    require(
        "seed" in options.sampler,
        "This sampler is not supported. For a grid, leave out hydra/sweeper=optuna.",
    )
    require(
        not (options.search_space or options.custom_search_space),
        "Give the search space as hydra.sweeper.params, or on the command line.",
    )


def _study(sweep: Sweep, options: DictConfig, identity: dict[str, Any]) -> optuna.Study:
    """Another space, base config or data file is another study, also in the same folder."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with replacing(sweep.path / "search_space.yaml") as temporary:
        lines = [str(override.input_line) for override in sweep.overrides]
        temporary.write_text(yaml.safe_dump(lines, allow_unicode=True), encoding="utf-8")
    storage = options.storage or f"sqlite:///{sweep.path / 'study.db'}"
    name = options.study_name or f"{sweep.name}-{short_hash(identity)}"
    with warnings.catch_warnings(action="ignore"):
        return optuna.create_study(storage, study_name=name, direction="minimize", load_if_exists=True)
