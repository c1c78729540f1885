"""`tsgraft forecast` and `tsgraft evaluate`: a trained run applied to data."""

import sys
from typing import TYPE_CHECKING

from tsgraft.core.errors import require
from tsgraft.core.files import as_spreadsheet_text, check_table_path, output_path, user_path, write_table
from tsgraft.launch.config import Config, options_of
from tsgraft.launch.imports import import_named

if TYPE_CHECKING:
    from tsgraft.data.table import Table
    from tsgraft.pipeline.forecaster import Forecaster


def forecast(arguments: list[str]) -> None:
    config, forecaster, data = _loaded(arguments, "forecast")

    from tsgraft.pipeline.notes import collected

    with collected() as notes:
        paths = config["paths"]
        table = forecaster.sample(data, paths) if paths else forecaster.predict(data, config["quantiles"])
    print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
    if config["output"] is None:
        as_spreadsheet_text(table).to_csv(
            sys.stdout, index=False, lineterminator="\n"
        )  # the stream translates it
    else:
        write_table(table, config["output"])
        print(f"Wrote {len(table):,} rows to {config['output']}")


def evaluate(arguments: list[str]) -> None:
    config, forecaster, data = _loaded(arguments, "evaluate")

    import pandas as pd

    from tsgraft.core.progress import showing
    from tsgraft.report.summary import print_scores

    tables: list[pd.DataFrame] | None = None if config["output"] is None else []
    with showing():
        evaluation = forecaster.evaluate(
            forecaster.test_windows(data, config["stride"]), config["quantiles"], tables
        )
    print_scores(evaluation.scores("test"))
    if tables:
        write_table(pd.concat(tables, ignore_index=True), config["output"])
        print(f"Wrote {sum(map(len, tables)):,} rows to {config['output']}")


def _loaded(arguments: list[str], command: str) -> tuple[Config, "Forecaster", "Table"]:
    config = options_of(command, [text for text in arguments if text != "data=file"])
    require(config["run"], f"Say which run to use: tsgraft {command} run=FOLDER")
    run = user_path(config["run"])
    require(run.is_dir(), f"run={config['run']} is not a folder. Give the one that `tsgraft train` printed.")
    require(not (config.get("paths") and config["quantiles"]), "Give either paths= or quantiles=, not both.")
    options = {key: value for key, value in config["data"].items() if value is not None}
    path = options.pop("path", None)
    if config["output"] is not None:
        check_table_path(user_path(config["output"]))
    import_named(config["imports"])

    from tsgraft.pipeline import store
    from tsgraft.pipeline.forecaster import Forecaster
    from tsgraft.training.strategy import available_devices

    forecaster = Forecaster(store.load(run))
    if config["output"] is not None:
        config["output"] = output_path(config["output"], [path, forecaster.fitted.data_options.get("path")])
    device = available_devices()[0] if config["device"] == "auto" else config["device"]
    table = forecaster.read(None if path is None else user_path(path), **options)
    for note in table.notes:
        print(note, file=sys.stderr)
    return config, forecaster.to(device), table
