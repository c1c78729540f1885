"""Whole `tsgraft train` commands on generated data as it grows: `python -m benchmarks.scaling [OVERRIDES ...]`."""

import sys

from benchmarks.common import save_tables, saved, table, train

FAMILIES = ("model=graft", "experiment=fast", "model=linear_ae", "model=mal", "model=ridge")
# Each pair differs tenfold in one size.
PAIRS = {
    "100,000 and 1,000,000 rows × 1": ("data.channels=1", "data.rows", 100_000),
    "86 and 860 channels × 700 rows": ("data.rows=700", "data.channels", 86),
    "3,000 and 30,000 ids × 150 rows": ("data.rows=150 data.channels=1 data.context=64", "data.ids", 3000),
}
COLUMNS = ["model", "data", "CPU s", "ten times the data", "ratio", "its peak MB"]


def main() -> None:
    for family in sys.argv[1:] or FAMILIES:
        for label, (fixed, key, size) in PAIRS.items():
            small, large = (train(f"{family} {fixed} {key}={count}").cost for count in (size, 10 * size))
            row = [f"`{family}`", label, small.cpu_s, large.cpu_s, large.cpu_s / small.cpu_s, large.peak_mb]
            earlier = [own for found in saved("scaling").get("tables", []) for own in found["rows"]]
            rows = sorted([own for own in earlier if own[:2] != row[:2]] + [row])
            save_tables("scaling", [table("`tsgraft train` as the data grows, horizon 24", COLUMNS, rows)])


if __name__ == "__main__":
    main()
