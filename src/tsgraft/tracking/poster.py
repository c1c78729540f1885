"""The table and the curve of the AdaPTS poster (Benechehab et al., 2025), from our runs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tsgraft.tracking.leaderboard import Run, entries_of, score_of_best, with_error

# The poster's own test MSE, by data and horizon: of MOMENT-small alone, and with its best adapter.
PUBLISHED = {
    ("etth1", "96"): (0.411, 0.395),
    ("etth1", "192"): (0.431, 0.431),
    ("illness", "24"): (2.902, 2.461),
    ("illness", "60"): (3.000, 2.752),
    ("weather", "96"): (0.177, 0.156),
    ("weather", "192"): (0.202, 0.198),
}
_SETTING = ("data", "data.horizon", "backbone")
_test_mse = partial(score_of_best, score="test/mse", by="val/mse")
Score = tuple[float | None, float | None]


class PosterTable:
    title = "AdaPTS's table: test MSE, as the mean and its standard error over seeds"

    def cells(self, runs: Sequence[Run]) -> list[list[str]]:
        models, settings = [*dict.fromkeys(run.options["model"] for run in runs)], defaultdict(list)
        for run in runs:
            settings[tuple(run.options.get(key, "") for key in _SETTING)].append(run)
        rows = [
            ["data", "horizon", "backbone", *models, "best on validation", "poster: MOMENT", "poster: best"]
        ]
        for setting, own in settings.items():
            scores = (_test_mse([run for run in own if run.options["model"] == model]) for model in models)
            best = entries_of(own, "val/mse")[0][0].options["model"]
            published = [f"{figure:.3f}" for figure in PUBLISHED.get((setting[0], setting[1]), ())]
            rows.append([*setting, *(with_error(*score) for score in scores), best, *(published or ["", ""])])
        return rows


def latent_curves(runs: Sequence[Run]) -> dict[str, dict[int, Score]]:
    """For each model, the test MSE by the number of latents."""
    points = defaultdict(list)
    for run in runs:
        if "model.latents" in run.options:
            points[int(run.options["model.latents"]), run.options["model"]].append(run)
    curves: dict[str, dict[int, Score]] = defaultdict(dict)
    for (latents, model), own in sorted(points.items()):
        curves[model][latents] = _test_mse(own)
    return curves
