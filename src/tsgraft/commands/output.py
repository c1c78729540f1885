"""A command's table, in a file or on the screen."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tsgraft.core.files import as_spreadsheet_text, write_table

if TYPE_CHECKING:
    import pandas as pd


def deliver(table: "pd.DataFrame", output: Path | None) -> None:
    if output is None:
        as_spreadsheet_text(table).to_csv(
            sys.stdout, index=False, lineterminator="\n"
        )  # the stream translates it
    else:
        write_table(table, output)
        print(f"Wrote {len(table):,} rows to {output}")
