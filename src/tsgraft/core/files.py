"""Writing files, so that a failure never leaves half of one and nothing of the user's is lost."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsgraft.core.errors import TsgraftError, require

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
RUN_RECORD = ".hydra/run.json"
_OUTPUTS = ".outputs"  # lists the files in a model's or run's folder that were asked for as outputs


def user_path(typed: Any, base: Path | None = None) -> Path:
    """An absolute path from one that a user gave, with `~` and relative to `base` or the working directory."""
    return (base or Path.cwd()) / os.path.expanduser(str(typed))  # noqa: PTH111 (Path raises on ~nobody_here)


def check_not_read(outputs: Iterable[Path], reads: Iterable[Any]) -> None:
    """Refuse to write a file that is read, under any of its names. `reads` may hold None."""
    sources = [path for path in map(user_path, filter(None, reads)) if path.exists()]
    for output in outputs:
        for source in sources:
            same = output.resolve().exists() and output.resolve().samefile(source)
            require(not same, f"Writing {output} would overwrite the input {source}. Choose another name.")


def output_path(typed: Any, reads: Iterable[Any] = ()) -> Path:
    """Where to write a file that a user asked for. In a model's or run's folder only an earlier output is replaced."""
    path = user_path(typed)
    check_not_read([path], reads)
    for file in {path.resolve(), path.parent.resolve() / path.name}:  # a link has two places
        if folder := next(filter(_holds_run_or_model, file.parents), None):
            listing, name = folder / _OUTPUTS, file.relative_to(folder).as_posix()
            earlier = listing.read_text(encoding="utf-8").splitlines() if listing.is_file() else []
            if name not in earlier:
                require(
                    not file.exists(),
                    f"Writing {path} would overwrite a file of the model or run in {folder}. Choose another name.",
                )
                write_text("".join(f"{line}\n" for line in [*earlier, name]), listing)
    return path


def _holds_run_or_model(folder: Path) -> bool:
    is_model = (folder / "model.json").is_file() and any(folder.glob("*.safetensors"))
    return is_model or (folder / RUN_RECORD).is_file()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, which takes its place once it is written."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a fault of the file system into a message."""
    try:
        yield
    except OSError as error:
        raise TsgraftError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None


def write_text(text: str, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(content: Any, path: Path) -> None:
    finite = json.loads(json.dumps(content), parse_constant=lambda _: None)  # JSON has no NaN
    write_text(json.dumps(finite, indent=1, ensure_ascii=False) + "\n", path)


def check_table_path(path: Path) -> None:
    require(
        path.suffix.lower() in TABLE_SUFFIXES,
        f"output={path} must end in one of {', '.join(TABLE_SUFFIXES)}.",
    )


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    check_table_path(path)
    with replacing(path) as temporary:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(temporary, index=False)
        else:
            as_spreadsheet_text(frame).to_csv(
                temporary, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ","
            )


def as_spreadsheet_text(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A spreadsheet runs a cell that starts like a formula; a leading apostrophe keeps it text."""

    def guarded(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
            else cell
        )

    text = frame.select_dtypes(include=["object", "str", "category"])
    return frame.assign(**{name: text[name].astype("category").map(guarded) for name in text})


def read_written_table(path: Path) -> "pd.DataFrame":
    """The inverse of `write_table`."""
    import pandas as pd

    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        read = partial(pd.read_csv, path, sep="\t" if path.suffix.lower() == ".tsv" else ",")
        # Labels stay text: NA may be a region, and 007 a store.
        names = [*read(nrows=0)]
        labels = {*takewhile("mean".__ne__, names), "id", "channel"} - {"cutoff", "time", "until"}
        return read(
            converters=dict.fromkeys(labels, lambda cell: re.sub("^'(?=[-=+@\t\r])", "", cell)),
            na_values={name: [""] if name in labels else ["", "NA", "NaN", "nan"] for name in names},
            keep_default_na=False,
        )
    except (OSError, ValueError) as error:
        raise TsgraftError(
            f"Cannot read {path}: {error}. Give a file that `tsgraft forecast` wrote."
        ) from None
