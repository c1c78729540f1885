"""Tables II and III of the MAL paper (Tan, Liu and Liu, 2024): our runs, with the paper's figures beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tsgraft.tracking.leaderboard import Run, score_of_best, with_error

_SCORES = {"RMSE": "test/rmse_raw", "MAE": "test/mae_raw"}


@dataclass(frozen=True)
class PaperTable:
    title: str
    data: dict[str, str]  # our name for each data set, and the paper's
    rows: dict[str, tuple[str, tuple[float, ...]]]  # by model: the paper's name, and its published figures

    def cells(self, runs: Sequence[Run]) -> list[list[str]]:
        """The header and the rows, as text. Models that the paper lacks come last."""
        runs = [run for run in runs if run.options.get("data") in self.data]
        columns = [(data, score) for data in self.data for score in _SCORES]
        header = [text for data, score in columns for text in (f"{self.data[data]} {score}", "paper's")]
        rows = [["method", *header]]
        for model in dict.fromkeys([*self.rows, *(run.options["model"] for run in runs)]):
            name, published = self.rows.get(model, ("", ()))
            row = [f"{name} ({model})" if name else model]
            for place, (data, score) in enumerate(columns):
                own = [run for run in runs if (run.options["model"], run.options["data"]) == (model, data)]
                ours = with_error(*score_of_best(own, _SCORES[score], "val/rmse_raw")) if own else "not run"
                row += [ours, f"{published[place]:.3f}" if published else ""]
            rows.append(row)
        return rows


# By the recipe that prints them. The figures are the paper's own: RMSE and MAE for each data set in turn.
PAPER_TABLES = {
    "mal_table2": PaperTable(
        "MAL's Table II: test scores one step ahead, in the data's units",
        {"sh_traffic": "SH-Traffic", "google_flu": "Google-Flu", "us_climate": "US-Climate"},
        {
            "lstm_uni": ("LSTM-uni", (1.836, 1.319, 47.871, 30.073, 10.047, 8.675)),
            "lstm_multi": ("LSTM-multi", (1.526, 1.148, 65.684, 44.790, 6.039, 5.018)),
            "sgnn": ("SGNN", (1.772, 1.358, 52.849, 33.227, 3.641, 2.880)),
            "darnn": ("DARNN", (1.709, 1.306, 66.866, 43.845, 6.872, 5.798)),
            "tabl": ("TABL", (1.154, 0.941, 67.406, 53.587, 9.981, 9.067)),
            "mlcnn": ("MLCNN", (1.733, 1.353, 123.670, 90.409, 5.225, 4.063)),
            "mal_paper": ("MAL", (1.112, 0.814, 40.910, 26.249, 3.498, 2.743)),
        },
    ),
    "mal_table3": PaperTable(
        "MAL's Table III: test scores 20 steps ahead, in the data's units",
        {"lorenz": "Lorenz", "double_pendulum": "Double pendulum", "triple_pendulum": "Triple pendulum"},
        {
            "lstm_multi": ("LSTM", (9.285, 7.308, 0.861, 0.688, 1.049, 0.863)),
            "esn": ("RC-ESN", (1.475, 1.137, 0.525, 0.444, 0.624, 0.466)),
            "mal_reservoir": ("MAL", (0.964, 0.427, 0.290, 0.239, 0.495, 0.400)),
        },
    ),
}
