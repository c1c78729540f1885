"""`tsgraft forecast`, `evaluate` and `export`: what is done with a trained run."""

import sys
from typing import TYPE_CHECKING

from tsgraft.commands.output import deliver
from tsgraft.core.errors import require
from tsgraft.core.files import check_table_path, output_path, user_path
from tsgraft.launch.config import Config, options_of
from tsgraft.launch.imports import import_named
from tsgraft.training.hardware import available_devices

if TYPE_CHECKING:
    from tsgraft.data.table import Table
    from tsgraft.pipeline.forecaster import Forecaster


def forecast(arguments: list[str]) -> None:
    config, forecaster, data = _loaded(arguments, "forecast")

    from tsgraft.pipeline.notes import collected

    with collected() as notes:
        paths, totals = config["paths"], {key: config[key] for key in ("by", "period")}
        table = (
            forecaster.sample(data, paths, **totals)
            if paths
            else forecaster.predict(data, config["quantiles"], **totals)
        )
    print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
    deliver(table, config["output"])


def evaluate(arguments: list[str]) -> None:
    config, forecaster, data = _loaded(arguments, "evaluate")

    import pandas as pd

    from tsgraft.core.progress import showing
    from tsgraft.pipeline.scoring import score_backtest
    from tsgraft.pipeline.totals import Totals
    from tsgraft.report.summary import print_scores

    if totals := Totals.asked(data, config["by"], config["period"]):
        asked = {key: config[key] for key in ("stride", "quantiles", "cutoffs", "by", "period")}
        tables = [forecaster.backtest(data, **asked)]
        print(score_backtest(tables[0], data, totals, totals.by).to_string(index=False))
    else:
        tables = []
        with showing():
            windows = forecaster.test_windows(data, config["stride"], config["cutoffs"])
            evaluation = forecaster.evaluate(
                windows, config["quantiles"], tables if config["output"] else None
            )
        print_scores(evaluation.scores("test"))
    if config["output"]:
        deliver(pd.concat(tables, ignore_index=True), config["output"])


def export(arguments: list[str]) -> None:
    config = options_of("export", arguments)
    require(config["output"], "Say where to write it: tsgraft export run=FOLDER output=FOLDER")
    _model(config, "export").save(output := user_path(config["output"]), offline=True)
    print(f"Wrote the model with its frozen weights to {output}")


def _model(config: Config, command: str) -> "Forecaster":
    require(config["run"], f"Say which run to use: tsgraft {command} run=FOLDER")
    run = user_path(config["run"])
    require(run.is_dir(), f"run={config['run']} is not a folder. Give the one that `tsgraft train` printed.")
    import_named(config["imports"])

    from tsgraft.data.reading.options import listed
    from tsgraft.pipeline import store
    from tsgraft.pipeline.forecaster import Forecaster

    return Forecaster(store.load(run, [*map(user_path, listed(config["backbone"]["name"]))]))


def _loaded(arguments: list[str], command: str) -> tuple[Config, "Forecaster", "Table"]:
    config = options_of(command, [text for text in arguments if text != "data=file"])
    require(not (config.get("paths") and config["quantiles"]), "Give either paths= or quantiles=, not both.")
    options = {key: value for key, value in config["data"].items() if value is not None}
    path = options.pop("path", None)
    if config["output"] is not None:
        check_table_path(user_path(config["output"]))
    forecaster = _model(config, command)

    if config["output"] is not None:
        config["output"] = output_path(config["output"], [path, forecaster.fitted.data_options.get("path")])
    device = available_devices()[0] if config["device"] == "auto" else config["device"]
    table = forecaster.read(None if path is None else user_path(path), **options)
    for note in table.notes:
        print(note, file=sys.stderr)
    return config, forecaster.to(device), table
