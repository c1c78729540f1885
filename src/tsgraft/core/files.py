"""Writing files so that a failure never leaves half of one."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsgraft.core.errors import TsgraftError, require

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, which takes its place once it is written."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise TsgraftError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None


def write_json(content: Any, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(
            json.dumps(_finite(content), indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
        )


def _finite(content: Any) -> Any:
    """JSON has no NaN, so a figure that could not be computed is null."""
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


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
