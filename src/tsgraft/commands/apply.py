"""`tsgraft forecast` and `tsgraft evaluate`: a trained run applied to data."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tsgraft.core.errors import require
from tsgraft.core.files import as_spreadsheet_text, check_table_path, write_table
from tsgraft.launch import config as configuration

if TYPE_CHECKING:
    from tsgraft.data.table import Table
    from tsgraft.pipeline.forecaster import Forecaster


def forecast(arguments: list[str]) -> None:
    config, forecaster, data = _loaded(arguments, "forecast")
    if config["paths"]:
        table = forecaster.sample(data, config["paths"])
    else:
        table = forecaster.predict(data, config["quantiles"])
    if config["output"] is None:
        as_spreadsheet_text(table).to_csv(sys.stdout, index=False)
    else:
        write_table(table, Path(config["output"]))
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
        write_table(pd.concat(tables, ignore_index=True), Path(config["output"]))
        print(f"Wrote {sum(map(len, tables)):,} rows to {config['output']}")


def _loaded(arguments: list[str], command: str) -> tuple[configuration.Config, "Forecaster", "Table"]:
    config = configuration.plain(
        configuration.compose([text for text in arguments if text != "data=file"], command)
    )
    require(config["run"], f"Say which run to use: tsgraft {command} run=FOLDER")
    require(
        Path(str(config["run"])).is_dir(),
        f"run={config['run']} is not a folder. Give the one that `tsgraft train` printed.",
    )
    options = {key: value for key, value in config["data"].items() if value is not None}
    path = options.pop("path", None)
    if config["output"] is not None:
        output = Path(str(config["output"]))
        check_table_path(output)
        require(
            path is None or Path(str(path)).resolve() != output.resolve(),
            f"output={output} would overwrite the data. Choose another name.",
        )

    from tsgraft.pipeline import store
    from tsgraft.pipeline.forecaster import Forecaster
    from tsgraft.training.strategy import available_devices

    forecaster = Forecaster(store.load(Path(str(config["run"]))))
    trained_on = forecaster.fitted.data_options.get("path")
    require(
        not (trained_on and config["output"]) or Path(trained_on) != output.resolve(),
        "output= would overwrite the data of the run. Choose another name.",
    )
    device = available_devices()[0] if config["device"] == "auto" else config["device"]
    table = forecaster.read(None if path is None else str(path), **options)
    for note in table.notes:
        print(note, file=sys.stderr)
    return config, forecaster.to(device), table
