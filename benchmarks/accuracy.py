"""Test scores of the adapters, the graft and the ridge.

Run `python -m benchmarks.accuracy [SUITE ...]`. Each run's scores go to benchmarks/results/runs/, under its
overrides, and a run that is there is not repeated: delete its file to measure it again.
"""

import json
import re
import sys
from itertools import product
from typing import Any

from benchmarks.common import RESULTS

SETTINGS = ("etth1_96", "etth1_192", "illness_24", "illness_60", "weather_96", "weather_192")
LEARNED = ("linear_ae", "dropout_ae", "linear_vae", "deep_ae", "vae", "flow")
BACKBONES = ("ttm", "chronos_bolt")
REDUCING = ("pca", "linear_vae", "vae")
LATENTS = (1, 2, 3, 5, 7)
MAL_DATA = ("sh_traffic", "google_flu", "us_climate", "lorenz", "double_pendulum", "triple_pendulum")
_STRIDES = {"etth1": 5, "illness": 1, "weather": 37}


def thinned(setting: str, backbone: str, model: str, *more: str) -> str:
    """The default fit, scored by its mean on some of the test windows. Samples do not change the mean."""
    quick = [f"stride={_STRIDES[setting.partition('_')[0]]}", "calibration.enabled=false"]
    quick += ["model.samples=2"] * (model in LEARNED)
    return " ".join([f"setting={setting} backbone={backbone} model={model}", *more, *quick])


def seeds(setting: str) -> range:
    return range(1 if setting.endswith("_192") else 3)


SUITES = {
    "adapts": [
        "setting=etth1_96 model=linear_vae",
        "setting=weather_96 model=linear_ae",
        "setting=illness_24 model=vae backbone=chronos_bolt",
    ],
    "graft": [f"setting={setting} seed={seed}" for setting in SETTINGS for seed in seeds(setting)],
    "best": [f"setting={setting} experiment=best seed=0" for setting in SETTINGS],
    "poster": [thinned(*run) for run in product(SETTINGS, BACKBONES, ("pca", *LEARNED))],
    "latents": [thinned("illness_24", "ttm", m, f"model.latents={k}") for m, k in product(REDUCING, LATENTS)],
    "ridge": [f"data={data} model=ridge" for data in MAL_DATA],
}


def _path(overrides: str) -> Any:
    return RESULTS / "runs" / (re.sub(r"[\w.]+=", "", overrides).replace(" ", "-") + ".json")


def result(overrides: str) -> dict[str, Any] | None:
    return json.loads(_path(overrides).read_text()) if _path(overrides).exists() else None


def record(
    overrides: str, metrics: dict[str, float], details: dict[str, Any], findings: dict[str, Any]
) -> None:
    kept = ("mse", "rmse_raw", "pinball", "coverage_80", "ece", "windows")
    scores = {key: float(f"{value:.5g}") for key, value in metrics.items() if key.rpartition("/")[2] in kept}
    content = {
        "overrides": overrides,
        **scores,
        "reliability": {k: [round(x, 4) for x in v] for k, v in details["reliability"].items()},
    }
    content |= {"weights": {name: round(weight, 3) for name, weight in findings.get("weights", {}).items()}}
    content |= {"kept_share": findings.get("stages", {}).get("adapter", {}).get("kept_share")}
    _path(overrides).parent.mkdir(exist_ok=True)
    _path(overrides).write_text(json.dumps(content) + "\n")


def measure(overrides: str) -> None:
    from tsgraft.launch import config
    from tsgraft.pipeline.fit import fit, load_data

    options = config.plain(config.compose(overrides.split()))
    forecaster = fit(config.with_backbones(options), load_data(options))
    evaluation = forecaster.evaluate(forecaster.test_windows(stride=options["stride"]))
    metrics = evaluation.scores("test") | forecaster.metrics
    record(overrides, metrics, evaluation.details(), forecaster.model.findings)


def main() -> None:
    """An argument is a suite, or one run's overrides."""
    for argument in sys.argv[1:] or SUITES:
        for overrides in SUITES.get(argument, [argument]):
            if result(overrides) is None:
                measure(overrides)
            print(result(overrides), flush=True)


if __name__ == "__main__":
    main()
