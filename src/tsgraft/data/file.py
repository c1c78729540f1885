"""A user's own file or frame."""

from dataclasses import fields
from os import PathLike
from typing import Any

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.reading import ReadOptions, read_table
from tsgraft.data.table import Table


class FileDataModule(WindowDataModule):
    """Takes the fields of `ReadOptions` and the base's options as keywords."""

    def __init__(self, path: str | PathLike[str] | None = None, frame: Any = None, **options: Any) -> None:
        reading = {
            field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options
        }
        super().__init__(**options)
        self.path, self.frame, self.options = path, frame, ReadOptions(**reading)

    def load_table(self, schema: Schema | None = None) -> Table:
        if self.frame is None and self.path is None:
            raise TsgraftError("data=file needs a file: add data.path=FILE.")
        return read_table(str(self.path) if self.frame is None else self.frame, self.options, schema)
