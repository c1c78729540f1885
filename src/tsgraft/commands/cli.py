"""The `tsgraft` command. Help and dispatch only: everything else is imported once it is needed."""

import sys
from importlib import import_module

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError

_OVERVIEW = """\
usage: tsgraft COMMAND [key=value ...]

Multivariate probabilistic forecasting on frozen foundation models.

  train      fit a model, test it, and forecast past the end of the data
  forecast   forecast with a trained run, from the same or newer data
  evaluate   backtest a trained run
  compare    rank the runs in a folder
  dashboard  build the Weights & Biases dashboard

  tsgraft train data.path=sales.csv data.horizon=28
  tsgraft COMMAND --help
"""
_HELP = {
    "train": """\
usage: tsgraft train [-m] [group=choice ...] [key=value ...]

Fits a model, tests it, forecasts past the last row, and writes a run folder with a report.

  tsgraft train data=file data.path=sales.csv data.horizon=28
  tsgraft train model=linear_vae backbone=ttm data=etth1 seed=1 hydra.run.dir=RUN
  tsgraft train -m model=pca,vae data=illness data.horizon=24,60     a sweep
  tsgraft train search=vae data=illness hydra.sweeper.n_trials=30    an Optuna search
  tsgraft train resume=RUN                                           finish a stopped run
  tsgraft train model=vae --cfg job                                  show every option

{groups}
""",
    "forecast": """\
usage: tsgraft forecast run=RUN [data.path=FILE] [output=FILE] [quantiles=[0.1,0.9]] [paths=N]

Forecasts the steps after the last row.

  run         a run folder or a saved model
  data.path   the latest data; by default the data of the run. Other data.* options say how to read it
  output      a .csv, .tsv or .parquet file; by default the table is printed as CSV
  quantiles   levels between 0 and 1
  paths       write this many sample paths in place of quantiles
  device      auto, cpu, cuda or mps
""",
    "evaluate": """\
usage: tsgraft evaluate run=RUN [stride=N] [data.path=FILE] [output=FILE] [quantiles=[0.1,0.9]]

Backtests on the rows after those used in the fit, and prints the scores.

  run         a run folder or a saved model
  stride      use every Nth test window, from the first
  data.path   other data; by default the data of the run. Other data.* options say how to read it
  output      a .csv, .tsv or .parquet file for every forecast and its actual
  quantiles   levels between 0 and 1
  device      auto, cpu, cuda or mps
""",
    "compare": """\
usage: tsgraft compare FOLDER [FOLDER ...] [by=val/pinball] [output=FOLDER]

Ranks the finished runs by a validation score, with mean and standard error over seeds.
Runs on other data, or at another horizon, get a board of their own.

  by          the score to rank by; by default the runs' objective
  output      where leaderboard.csv and leaderboard.md go; by default the first folder
""",
    "dashboard": """\
usage: tsgraft dashboard entity=USER_OR_TEAM [project=NAME] [name=NAME] [output=FILE]

Saves a Weights & Biases workspace for the runs of logger=wandb, and prints its address.

  entity      by default WANDB_ENTITY
  project     by default WANDB_PROJECT, or tsgraft
  name        of the saved view
  output      write the layout to this JSON file, and send nothing
""",
}
_MODULES = {
    "forecast": "apply",
    "evaluate": "apply",
}  # of tsgraft.commands; the others have the command's name


def main(argv: list[str] | None = None) -> None:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(_OVERVIEW, end="")
        elif command == "--version":
            print(f"tsgraft {__version__}")
        elif command not in _HELP:
            raise TsgraftError(f"{command!r} is not a command. The choices are: {', '.join(_HELP)}.")
        elif {"-h", "--help"} & {*arguments}:
            print(_HELP[command].replace("{groups}", _group_lines()), end="")
        else:
            module = import_module(f"tsgraft.commands.{_MODULES.get(command, command)}")
            getattr(module, command)(arguments)
    except TsgraftError as error:
        print(f"tsgraft: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _group_lines() -> str:
    from textwrap import fill

    from tsgraft.launch.groups import choices, groups

    return "\n".join(
        fill(", ".join(choices(group)), 100, initial_indent=f"  {group:<13}", subsequent_indent=" " * 15)
        for group in groups()
    )
