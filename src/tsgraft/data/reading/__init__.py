"""A user's file or frame, read into a `Table`. Nothing here imports torch."""

from tsgraft.data.reading.options import ReadOptions
from tsgraft.data.reading.reader import read_table

__all__ = ["ReadOptions", "read_table"]
