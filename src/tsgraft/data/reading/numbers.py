"""Columns of numbers, however they are spelled."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells, as_text, cast_all, is_text, quoted, sample_of
from tsgraft.data.reading.codes import is_among
from tsgraft.data.reading.options import ReadOptions

# In lower case. The first kind is any run of marks, such as *** or --.
MISSING = (
    r"[-–—−_.…·:*#?/ ]*|x+|[\[(][a-z]{1,2}[\])]|: [a-z]|\\n|<na>|n[./ ]?[ad]\.?|k\. ?a\.|nan|nat|none|null|missing"
    r"|no data|not available|#(n/a|nv|[a-z/0]+[!?])|err:\d+"
)
_BELOW, _ABOVE = r"^\s*(?:<=?|≤) ?", r"^\s*(?:>=?|≥) ?"
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_OTHER_MARK = {".": ",", ",": "."}
_SPELLING = {
    mark: rf"[-+]?(([1-9][0-9]{{0,2}}(\{group}[0-9][0-9])*(\{group}[0-9]{{3}})+|[0-9]+)"
    rf"(\{mark}[0-9]*)?|\{mark}[0-9]+)([eE][-+]?[0-9]+)?"
    for mark, group in _OTHER_MARK.items()
}


def plain_numbers(column: pd.Index) -> np.ndarray | None:
    """The column as floats, if it needs no tidying."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan)
    return cast_all(pa.array(column), pa.float64()) if is_text(column) else None


def loose_numbers(column: pd.Index) -> np.ndarray:
    """With either decimal mark, and NaN for any other cell."""
    if (values := plain_numbers(column)) is not None:
        return values
    return pd.to_numeric(as_text(column).str.replace(",", "."), errors="coerce").to_numpy(float)


def read_numbers(
    cells: Cells,
    names: Sequence[str],
    required: Collection[str],
    options: ReadOptions,
    saved_mark: str | None,
) -> tuple[dict[str, np.ndarray], str | None]:
    """The named columns that hold numbers, and the decimal mark if a later file could need it."""
    numbers, spelled = {}, {}
    for name in names:
        column = cells.columns[name]
        if column.dtype.kind == "b" and name not in required:
            continue
        if (values := plain_numbers(column)) is not None:
            numbers[name] = values
        elif is_text(column) and _mostly_numbers(column, options, truth=name in required):
            spelled[name] = _tidy(column, options)
        elif name in required:
            unread = pd.to_numeric(as_text(column), errors="coerce").isna() & column.notna()
            raise TsgraftError(
                f"{cells.quote(name, unread.argmax())}, which must hold numbers. Correct the column, or leave it out."
            )
    mark = None
    if spelled or cells.separator == ";" or "," in (options.decimal, saved_mark):
        # Then 1.234 may not be what it seems.
        spelled |= {
            name: _tidy(cells.columns[name], options) for name in numbers if is_text(cells.columns[name])
        }
        read, mark = _read_spelled(cells, spelled, options.decimal, saved_mark)
        numbers |= {name: _within_limits(cells, name, values) for name, values in read.items()}
    return {name: _checked(cells, name, numbers[name], options) for name in names if name in numbers}, mark


def _checked(cells: Cells, name: str, values: np.ndarray, options: ReadOptions) -> np.ndarray:
    if options.missing:
        values = np.where(
            is_among(values, pd.to_numeric([*options.missing], errors="coerce")), np.nan, values
        )
    if (infinite := np.isinf(values)).any():
        raise _stray(cells, name, int(infinite.argmax()))
    return values


def _within_limits(cells: Cells, name: str, values: np.ndarray) -> np.ndarray:
    """A value below a limit is taken as half of it, as laboratories do, and one above as the limit."""
    column = cells.columns[name]
    bounded = column.str.match(r"\s*[<>≤≥]") & ~np.isnan(values)
    if not bounded.any():
        return values
    values, first = np.where(column.str.contains(_BELOW), values / 2, values), bounded.argmax()
    cells.notes.append(
        f"Cells of {name!r} that give only a limit: {bounded.sum():,}. "
        f"{column[first].strip()!r} was read as {values[first]:g}."
    )
    return values


def filled(text: pd.Index, options: ReadOptions) -> pd.Index:
    lower, words = text.str.lower(), [word.lower() for word in options.missing]
    return text.where(~(lower.str.fullmatch(MISSING) | lower.isin(words)))


def _tidy(column: pd.Index, options: ReadOptions) -> pd.Index:
    """Digits, marks and a leading sign, without a unit and the spaces that group digits."""
    text = filled(as_text(column), options)
    if not text.str.contains(r"[^\d.,eE-]|-$").any():
        return text
    if (truth := text.dropna().str.lower()).isin(list(TRUTH)).all() and len(truth):
        return text.str.lower().map(TRUTH).astype("str")
    units = text.dropna()[:200].str.extract(r"^[^A-Za-z]*\d( [^\d\s]+)$", expand=False)
    if len(units) and not units.hasnans and units.nunique() == 1:
        text = text.str.removesuffix(units[0])
    for pattern, replacement in (
        ("\\s*[$€£¥₹%]\\s*|^['\u00a0]|\u00a0$", ""),
        ("(\\d)[ '’\u00a0\u202f\u2009](\\d{3})", r"\1\2"),
        ("(\\d)[ '’\u00a0\u202f\u2009](\\d{3})", r"\1\2"),  # matches overlap, so twice
        ("[−–]", "-"),
        (rf"(?:{_BELOW}|{_ABOVE})([\d.,])", r"\1"),
        (
            r"(\d)(?: ?[*†‡]+| ?\[\w\]| ?\([a-z]\)| b?[epru])$",
            r"\1",
        ),  # a footnote, or a flag such as provisional
        (r"^\((.+)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return filled(text, options)


def spells_number(text: pd.Index, options: ReadOptions) -> np.ndarray:
    return _tidy(text, options).str.fullmatch("|".join(_SPELLING.values()))


def _mostly_numbers(column: pd.Index, options: ReadOptions, truth: bool) -> bool:
    """With `truth`, yes and no count as numbers."""
    sample = filled(sample_of(column), options).dropna()
    numeric = spells_number(sample, options) & (sample.str.contains(r"\d") | truth)
    return 2 * numeric.sum() >= len(sample)


def _fitting_marks(text: pd.Index) -> pd.DataFrame:
    """Whether each cell is a number with each decimal mark."""
    return pd.DataFrame({mark: text.str.fullmatch(form) | text.isna() for mark, form in _SPELLING.items()})


def _read_spelled(
    cells: Cells, spelled: dict[str, pd.Index], given: str | None, saved: str | None
) -> tuple[dict[str, np.ndarray], str | None]:
    fits = {name: _fitting_marks(text) for name, text in spelled.items()}
    proven = {name: fit.sum().idxmax() for name, fit in fits.items() if not fit["."].equals(fit[","])}
    marks = set(proven.values())
    shared = given or (marks.pop() if len(marks) == 1 else None)
    numbers, remembered, guessed = {}, given, []
    for name, text in spelled.items():
        mark = given or proven.get(name) or shared
        if (stray := ~fits[name][mark or "."]).any():
            raise _stray(cells, name, int(stray.argmax()))
        if mark is None:
            mark = _settle_mark(cells, name, text, saved)
            if cells.separator == ";" and saved is None and text.str.contains(r"[.,]").any():
                guessed.append(name)
        if text.str.contains(",", regex=False).any():
            remembered = mark
        text = text.str.replace(_OTHER_MARK[mark], "", regex=False).str.replace(",", ".", regex=False)
        numbers[name] = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if guessed:
        cells.notes.append(
            f"The numbers in {quoted(guessed)} were read as having three decimals. "
            "If their mark groups thousands, set data.decimal=comma or data.decimal=point."
        )
    return numbers, remembered


def _settle_mark(cells: Cells, name: str, text: pd.Index, saved: str | None) -> str:
    """The decimal mark of a column in which any mark is followed by exactly three digits."""
    marked = np.asarray(text.str.contains(r"[.,]"))
    if not marked.any():
        return "."
    seen = "," if "," in text[marked.argmax()] else "."
    if seen == "." and cells.separator != ";" and (saved != "," or cells.separator == ","):
        return "."
    if saved is not None:
        return saved
    bare = text[~marked].dropna()
    if cells.separator == ";" and (seen == "," or not len(bare)):
        return seen
    if cells.separator == "," and bare.str.fullmatch(r"-?\d{3}").any():
        return "."  # 987 beside "1,234"
    raise TsgraftError(
        f"{cells.quote(name, marked.argmax())}, where {seen!r} may be a decimal mark or may group thousands. "
        "Say which mark is the decimal one: data.decimal=comma or data.decimal=point."
    )


def _stray(cells: Cells, name: str, position: int) -> TsgraftError:
    word = str(cells.columns[name][position]).strip()[:60]
    return TsgraftError(
        f"{cells.quote(name, position)}, which is not a number like the others. Correct it, count it as missing "
        f"with data.missing=[{word!r}], or leave out the row with data.skip_rows=[{cells.rows[position]}] "
        "or the column with data.targets=[...]."
    )
