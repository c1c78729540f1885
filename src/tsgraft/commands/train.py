"""`tsgraft train`: one run, a resumed one, or a sweep."""

import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from tsgraft import config as configuration
from tsgraft.errors import require


def train(arguments: list[str]) -> None:
    overrides = configuration.with_implied([text for text in arguments if "=" in text])
    flags = [text for text in arguments if "=" not in text]
    if resumed := [text.partition("=")[2] for text in arguments if text.startswith("resume=")]:
        folder = Path(resumed[0])
        saved = folder / ".hydra" / "config.yaml"
        require(saved.is_file(), f"{folder} is not a run folder: it has no .hydra/config.yaml.")
        _job(configuration.plain(OmegaConf.load(saved)), folder)  # type: ignore[arg-type]
        return
    if not flags:
        configuration.compose(overrides)
    sys.argv = [sys.argv[0], *flags, *overrides]
    _hydra_job()


@hydra.main(config_path=configuration.SEARCH_PATH, config_name="train", version_base="1.3")
def _hydra_job(config: DictConfig) -> float:
    return _job(configuration.plain(config), Path(HydraConfig.get().runtime.output_dir))


def _job(config: configuration.Config, folder: Path) -> float:
    from tsgraft import run
    from tsgraft.commands.summary import print_run
    from tsgraft.training.progress import showing

    with showing():
        outcome = run.train(config, folder)
    print_run(outcome, folder)
    return outcome.metrics["val/mse"]
