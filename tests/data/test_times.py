import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading import read_table


def counting(times, name="date"):
    return pd.DataFrame({name: times, "x": np.arange(len(times)) + 0.5})


def labels(table, ahead=0):
    return list(table.times(np.arange(table.ticks[0], table.ticks[-1] + 1 + ahead)))


@pytest.mark.parametrize(
    ("freq", "form"),
    [
        *(("D", form) for form in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%Y/%m/%d"]),
        *(("D", form) for form in ["%Y%m%d", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y", "%d %B %Y"]),
        *(
            ("h", form)
            for form in ["%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y%m%d%H"]
        ),
        *(
            ("MS", form)
            for form in ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%YM%m", "%Y%m", "%m.%Y", "%d/%m/%Y"]
        ),
        ("W-MON", "%G-W%V"),
    ],
)
def test_spellings(freq, form, read):
    times = pd.date_range("2019-03-13", periods=100, freq=freq)
    assert labels(read(counting(times.strftime(form)).to_csv(index=False))) == list(times)


@pytest.mark.parametrize("form", ["{0.year}Q{0.quarter}", "Q{0.quarter} {0.year}", "{0.year}-Q{0.quarter}"])
def test_quarters(form, read):
    times = pd.date_range("2001", periods=20, freq="QS")
    table = read(counting([form.format(time) for time in times], "when").to_csv(index=False))
    assert (labels(table), table.schema.seasons) == (list(times), (4,))


@pytest.mark.parametrize(
    "months",
    [
        ["Jänner", "Februar", "März", "April"],
        ["janv.", "févr.", "mars", "avr."],
        ["ene", "feb", "mar", "abr"],
    ],
)
def test_months_in_other_languages(months, read):
    table = read(counting([f"{month} 2020" for month in months], "when"))
    assert labels(table) == list(pd.date_range("2020", periods=4, freq="MS"))


def test_rounded_fractions_as_times(read):
    times = np.arange(300) / 12
    np.testing.assert_allclose(labels(read(counting(times.round(3), "t"))), times, atol=1e-3, rtol=0)


def test_unix_times_and_split_columns(read):
    times = pd.date_range("2021-12-30", periods=100, freq="h")
    parts = {part: getattr(times, part) for part in ("year", "month", "day", "hour")}
    for columns in (
        {"timestamp": times.as_unit("s").asi8},
        {"time": times.as_unit("ms").asi8},
        {"Date": times.strftime("%d/%m/%Y"), "Time": times.strftime("%H:%M")},
        {"key": times.strftime("%Y%m%d").astype(int), "hour": times.hour},
        parts,
    ):
        table = read(pd.DataFrame({**columns, "x": 1.0}))
        assert (labels(table), table.schema.targets) == (list(times), ("x",))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    freq=st.sampled_from(
        [
            "s",
            "15min",
            "h",
            "6h",
            "D",
            "B",
            "W-WED",
            "2W",
            "MS",
            "ME",
            "BME",
            "QS",
            "QE",
            "QS-FEB",
            "YS",
            "YE",
        ]
    ),
    start=st.dates(pd.Timestamp("1960").date(), pd.Timestamp("2030").date()),
    zone=st.sampled_from([None, "UTC", "America/New_York"]),
    lost=st.sets(st.integers(1, 58), max_size=10),
)
def test_any_pandas_range_is_recovered_and_continued(freq, start, zone, lost):
    times = pd.date_range(start, periods=75, freq=freq, tz=zone)
    table = read_table(counting(times[5:65]).drop(index=list(lost)).sample(frac=1, random_state=0))
    assert list(table.times(np.arange(-5, 70))) == list(times)
    assert set(np.flatnonzero(np.isnan(table.values))) == lost


@pytest.mark.parametrize(
    ("freq", "rows", "seasons"),
    [("h", 50, (24, 168)), ("D", 50, (7,)), ("D", 800, (7, 365.25)), ("B", 50, (5,)), ("ME", 50, (12,))],
)
def test_seasons(freq, rows, seasons, read):
    assert read(counting(pd.date_range("2020", periods=rows, freq=freq))).schema.seasons == seasons


def test_closed_days_and_mid_months_continue(read):
    for times in (
        pd.bdate_range("2024", periods=50, freq="C", weekmask="1111110"),
        pd.date_range("2020", periods=50, freq="MS") + pd.Timedelta(days=14),
    ):
        assert labels(read(counting(times[:40])), ahead=10) == list(times)


@pytest.mark.parametrize(("name", "first", "step"), [("Year", 1950, 1), ("step", 0, 5), ("t", 0.5, 0.25)])
def test_numbers_as_times(name, first, step, read):
    times = first + step * np.arange(32)
    table = read(counting(times[:30], name).drop(index=7).to_csv(index=False))
    assert labels(table, ahead=2) == list(times)
    assert table.times(table.ticks).dtype == times.dtype and np.isnan(table.values[7, 0])


@pytest.mark.parametrize("start", ["2023-03-20", "2023-10-23"])
@pytest.mark.parametrize("freq", ["h", "6h", "D"])
def test_clock_changes(start, freq, read):
    times = pd.date_range(start, periods=300, freq=freq, tz="Europe/Berlin")
    frame, local = counting(times), counting(times.tz_localize(None))
    for table in (
        read(frame),
        read(frame.to_csv(index=False), timezone="Europe/Berlin"),
        read(local, timezone="Europe/Berlin"),
        read(local[::-1], timezone="Europe/Berlin"),
    ):
        assert labels(table) == list(times)
        np.testing.assert_array_equal(table.values[:, 0], frame.x)
    offsets_only = read(frame.to_csv(index=False))
    assert labels(offsets_only) == list(local.date if freq == "D" else times)


def test_a_repeated_hour_proposes_the_zone(read):
    times = pd.date_range("2023-10-28", periods=60, freq="h", tz="Europe/Berlin").tz_localize(None)
    with pytest.raises(TsgraftError, match=r"02:00:00.*data\.timezone"):
        read(counting(times))


def test_day_and_month_that_cannot_be_told_apart(read):
    frame = counting([f"{day:02}/03/2024" for day in range(1, 13)])
    with pytest.raises(TsgraftError, match=r"Row 0 has '01/03/2024'.*date_order=dmy.*date_order=mdy"):
        read(frame)
    assert read(frame, date_order="dmy").schema.freq == "D"
    assert read(frame, date_order="mdy").schema.freq == "MS"
    assert read(frame, date_format="%m/%d/%Y").schema.freq == "MS"


@pytest.mark.parametrize("freq", ["s", "D", "B", "W"])
@pytest.mark.parametrize("year", ["2203", "2032", "1023", "20233"])
def test_a_mistyped_year_names_its_row(freq, year, read):
    text = list(pd.date_range("2023", periods=50, freq=freq).astype(str))
    text[20] = year + text[20][4:]
    with pytest.raises(TsgraftError, match=rf"Row 22 has '{year}.*skip_rows=\[22\]"):
        read(counting(text).to_csv(index=False))


def test_a_real_gap_is_kept_and_a_vast_one_refused(read):
    def halves(freq):
        return counting(
            np.concatenate([pd.date_range(year, periods=50, freq=freq) for year in ("2019", "2021")])
        )

    assert np.isnan(read(halves("D")).values).sum() == 731 - 50
    with pytest.raises(TsgraftError, match="nearly all empty"):
        read(counting(pd.Timestamp("2020") + pd.to_timedelta([0, 1, 2, 3, 10**6], "s")))
    with pytest.raises(TsgraftError, match="the limit is"):
        read(halves("s"), max_gap=10**9)


def test_jitter_is_removed(read):
    times = pd.date_range("2024", periods=200, freq="10min")
    table = read(counting(times + pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 200), "s")))
    assert (labels(table), table.schema.freq) == (list(times), "10min")


def test_irregular_rows_are_refused_or_binned(read):
    hours = pd.date_range("2024-01-03", periods=100, freq="h")
    with pytest.raises(TsgraftError, match=r"Row 100 has '2024-01-03 10:30.*data\.freq=h"):
        read(counting([*hours, pd.Timestamp("2024-01-03 10:30")]))
    seconds = np.random.default_rng(0).integers(0, 200 * 86_400, 3000)
    events = counting(hours[0] + pd.to_timedelta(seconds, "s"))
    for freq, rule in ("D", "D"), ("W", "W-MON"), ("MS", "MS"):
        sums = events.set_index("date").x.resample(rule, closed="left", label="left").sum()
        table = read(events, freq=freq, duplicates="sum")
        assert labels(table) == list(sums.index)
        np.testing.assert_allclose(table.values[:, 0], sums)
