"""`tsgraft score` and `tsgraft cross-validate`: how good forecasts were, and would have been."""

import sys
from pathlib import Path
from typing import Any

from tsgraft.commands.output import deliver
from tsgraft.core.errors import require
from tsgraft.core.files import check_table_path, output_path, user_path
from tsgraft.launch.config import compose, options_of, plain, with_backbones
from tsgraft.launch.imports import import_named
from tsgraft.launch.overrides import with_implied


def score(arguments: list[str]) -> None:
    config = options_of("score", [text for text in arguments if text != "data=file"])
    require(config["forecast"], "Say what to score: tsgraft score forecast=FILE data.path=ACTUALS")
    options = {key: value for key, value in config["data"].items() if value is not None}
    path = options.pop("path", None)
    output = _output(config["output"], path, config["forecast"])

    from tsgraft.pipeline import scoring

    deliver(
        scoring.score(user_path(config["forecast"]), path and user_path(path), config["by"], **options),
        output,
    )


def cross_validate(arguments: list[str]) -> None:
    names = options_of("cross_validate", [])
    own = [text for text in arguments if text.partition("=")[0] in names]
    asked = options_of("cross_validate", own)
    rest = [text for text in arguments if text not in own]
    for text in rest:
        require(not text.startswith(("-", "hydra", "resume=", "stride=")), f"Only train takes {text}.")
    config = plain(compose(with_implied(rest)))
    output = _output(asked.pop("output"), config["data"].get("path"))
    import_named(config.pop("imports"))

    from tsgraft.pipeline import cross_validation, fit, scoring, totals

    data = fit.load_data(config)
    for note in data.panel.table.notes:
        print(note, file=sys.stderr)
    table = cross_validation.cross_validate(with_backbones(config), data, **asked)
    summed = totals.Totals.asked(data.panel.table, asked["by"], asked["period"])
    print(scoring.score_backtest(table, data.panel.table, summed, "cutoff").to_string(index=False))
    if output:
        deliver(table, output)


def _output(typed: Any, *reads: Any) -> Path | None:
    if typed is None:
        return None
    check_table_path(user_path(typed))
    return output_path(typed, reads)
