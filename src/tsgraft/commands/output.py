"""A command's table, in a file or on the screen."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsgraft.core.files import as_spreadsheet_text, replacing, write_table

if TYPE_CHECKING:
    import pandas as pd

_LARGE = 1_000_000  # rows, which pandas takes several seconds to write


def deliver(table: "pd.DataFrame", output: Path | None) -> None:
    if output is None:
        if len(table) > _LARGE:
            _write_quickly(table, sys.stdout.buffer, ",")
        else:  # the stream translates the line ends
            as_spreadsheet_text(table).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    if len(table) > _LARGE and (separator := {".csv": ",", ".tsv": "\t"}.get(output.suffix.lower())):
        with replacing(output) as temporary:
            _write_quickly(table, temporary, separator)
    else:
        write_table(table, output)
    print(f"Wrote {len(table):,} rows to {output}")


def _write_quickly(table: "pd.DataFrame", sink: Any, separator: str) -> None:
    """The same cells as pandas writes, but with quotes around all text."""
    import pyarrow.csv

    times = {name: table[name].astype("category") for name in table.select_dtypes(["datetime", "datetimetz"])}
    spelled = {name: own.cat.rename_categories(own.cat.categories.astype(str)) for name, own in times.items()}
    columns = pyarrow.Table.from_pandas(as_spreadsheet_text(table).assign(**spelled), preserve_index=False)
    pyarrow.csv.write_csv(columns, sink, pyarrow.csv.WriteOptions(batch_size=2**16, delimiter=separator))
