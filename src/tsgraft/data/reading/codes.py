"""Numbers that stand for "no value", such as -9999."""

import re
from collections.abc import Collection

import numpy as np

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells

# 99.99 is left out, as it is so often a price.
_CODE = re.compile(
    r"-(99+(\.9+)?|9\.9+|999+[78]|888+|777+|6999|3276[78])|999+(\.9|\.9{3,})?|9999+\.99|32767|65535"
    r"|-?(2\.147484e\+09|1e\+20|[\d.]+e\+3\d)"  # the ends of 32 bits, and the fill values of scientific formats
)
_FAR_ABOVE = 5  # times the largest other value


def find_codes(cells: Cells, name: str, values: np.ndarray) -> tuple[float, ...]:
    """The codes in a column: its extremes that look like one, and lie far from its other values.

    A high one could as well be a record sale, so it is refused.
    """
    suspects, rest = [], values
    for extreme in np.fmin, np.fmax:
        while len(rest) and _CODE.fullmatch(f"{(value := extreme.reduce(rest)):.7g}"):
            suspects.append(float(value))
            rest = rest[rest != value]
    if not suspects:
        return ()
    rest = rest[~np.isnan(rest)]
    if not len(rest):
        return tuple(code for code in suspects if code <= -999)
    low, high, codes = rest.min(), rest.max(), []
    for code in suspects:
        repeated = (values == code).sum() > 2
        refund = code > -10 and -code in rest  # of a price such as 9.99
        far_below = low - code > (high - low) / (1 + 3 * repeated) and not refund
        if code < 0 and (far_below or (low >= 0 and code <= -999)):
            codes.append(code)
        elif code > _FAR_ABOVE * max(high, -low) > 0:
            raise TsgraftError(
                f"{cells.quote(name, (values == code).argmax())}, where the other values are at most "
                f"{high:g}. If it stands for a missing value, set data.missing=[{code:.7g}]; if it is real, "
                "set data.missing_codes=false."
            )
    return tuple(codes)


def without_codes(cells: Cells, name: str, values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    if not codes or not (coded := is_among(values, codes)).any():
        return values
    cells.notes.append(
        f"Cells of {name!r} that hold {' or '.join(f'{code:.7g}' for code in codes)} and count as missing: "
        f"{coded.sum():,}. If they are real, set data.missing_codes=false."
    )
    return np.where(coded, np.nan, values)


def is_among(values: np.ndarray, codes: Collection[float]) -> np.ndarray:
    """Also where a code such as -99.9 has been through single precision."""
    return np.isin(values, [*codes, *np.array(codes, np.float32)])
