"""The `tsgraft` command. Help and dispatch only: everything else is imported once it is needed."""

import atexit
import gc
import sys
from importlib import import_module
from textwrap import fill

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError
from tsgraft.launch.groups import CONF, choices, groups

# Each command's module in this package. Its help is in conf/help.
_MODULES = {
    "train": "train",
    "forecast": "apply",
    "evaluate": "apply",
    "score": "judge",
    "cross-validate": "judge",
    "export": "apply",
    "compare": "compare",
    "dashboard": "dashboard",
}


def main(argv: list[str] | None = None) -> None:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    gc.set_threshold(100_000)  # collections during the imports take time and free nothing
    atexit.register(gc.freeze)
    try:
        if command in ("-h", "--help", "help"):
            _help("tsgraft")
        elif command == "--version":
            print(f"tsgraft {__version__}")
        elif command not in _MODULES:
            raise TsgraftError(f"{command!r} is not a command. The choices are: {', '.join(_MODULES)}.")
        elif {"-h", "--help"} & {*arguments}:
            _help(command)
        else:
            getattr(import_module(f"tsgraft.commands.{_MODULES[command]}"), command.replace("-", "_"))(
                arguments
            )
    except TsgraftError as error:
        print(f"tsgraft: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _help(name: str) -> None:
    listing = "\n".join(
        fill(", ".join(choices(group)), 100, initial_indent=f"  {group:<13}", subsequent_indent=" " * 15)
        for group in groups()
    )
    print((CONF / "help" / f"{name}.txt").read_text(encoding="utf-8").replace("{groups}", listing), end="")
