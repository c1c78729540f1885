import numpy as np
import pandas as pd
import pytest

from tests.data.saving import saved
from tsgraft.core.errors import TsgraftError

QUARTERS = pd.date_range("2008", periods=22, freq="QS")
WEEKS = pd.date_range("2019-01-07", periods=130, freq="W-MON")
HOURS = pd.date_range("2024-01-13", periods=60, freq="h")
MONTHS = pd.date_range("2015", periods=40, freq="MS")


def file(**columns):
    return pd.DataFrame(columns).assign(x=lambda frame: 0.5 + 7 * frame.index).to_csv(index=False)


def check(read, text, times, **options):
    """The file has these times, and so has its last row when a saved model reads that alone."""
    table = read(text, **options)
    assert table.schema.targets == ("x",)
    assert list(table.times(table.ticks)) == list(times)
    lines = text.splitlines()
    for row in 1, -1:
        later = read(f"{lines[0]}\n{lines[row]}\n", saved(table))
        assert list(later.times(later.ticks)) == [times[min(row, 0)]]
    return table


@pytest.mark.parametrize("name", ["Quarter", "period"])
@pytest.mark.parametrize(
    "form",
    ["{q}-{y}", "{y}-{q}", "{y}.{q}", "{q}/{y}", "{y}0{q}", "{y}-0{q}", "{y}{q}", "{y}:{q}",
     "{y} {roman}", "{roman}-{y}", "T{q} {y}", "{y}K{q}", "{q}Q{yy}", "Q{q}'{yy}", "{y} Qtr {q}", "{q}. Quartal {y}",
     "Q{q}{y}", "{y} {q}Q", "Q{q} of {y}", "{y} Q{q} (p)"],
)  # fmt: skip
def test_quarters(form, name, read):
    roman = ["", "I", "II", "III", "IV"]
    cells = [form.format(y=t.year, yy=f"{t:%y}", q=t.quarter, roman=roman[t.quarter]) for t in QUARTERS]
    check(read, file(**{name: cells}), QUARTERS)


@pytest.mark.parametrize("name", ["week", "date"])
@pytest.mark.parametrize(
    "form", ["%G%V", "%G-%V", "%V/%G", "%G.%V", "%G_%V", "%Gw%V", "KW %V %G", "Week %V, %G", "%V%G"]
)
def test_weeks(form, name, read):
    check(read, file(**{name: WEEKS.strftime(form)}), WEEKS)


def test_weeks_as_numbers(read):
    numbers = WEEKS.strftime("%G%V").astype(int)
    formatted = numbers.map("{:,}".format), numbers.map("{:.1f}".format)
    for cells in numbers, *formatted, WEEKS.strftime("%G.%V").astype(float):
        table = read(pd.DataFrame({"week": cells, "x": 1.0}))
        assert list(table.times(table.ticks)) == list(WEEKS)


def test_other_parts_of_a_year(read):
    halves, days = pd.date_range("2001", periods=9, freq="6MS"), pd.date_range("2019-11-01", periods=99)
    for form in "{}-H{}", "{}S{}", "{}-{}":
        check(read, file(period=[form.format(t.year, 1 + t.month // 7) for t in halves]), halves)
    check(read, file(key=WEEKS.strftime("%G%V")), WEEKS)
    check(read, file(year=days.year, doy=days.day_of_year), days)
    check(read, file(date=days.strftime("%Y%j")), days)
    check(read, file(week=WEEKS[:8].strftime("%G%V")), WEEKS[:8])
    # Where weeks begin on Sunday, 2014 has 53.
    sundays = pd.date_range("2014-12-14", periods=5, freq="W")
    check(read, file(year=[2014] * 3 + [2015] * 2, week=[51, 52, 53, 1, 2]), sundays)


def test_a_year_beside_its_period(read):
    check(read, file(Year=QUARTERS.year, Period=[f"Q0{time.quarter}" for time in QUARTERS]), QUARTERS)
    check(read, file(Year=MONTHS.year, Period=MONTHS.strftime("M%m")), MONTHS)
    once = [f"{time.year}" * (time.quarter == 1) for time in QUARTERS]
    table = read(file(Year=once, Quarter=QUARTERS.quarter))
    assert list(table.times(table.ticks)) == list(QUARTERS)


def test_weeks_as_a_spreadsheets_day_numbers(read):
    check(read, file(Week=(WEEKS - pd.Timestamp("1899-12-30")).days), WEEKS)


def test_the_first_four_months_of_each_year(read):
    cells = [f"{year}-0{month}" for year in (2020, 2021) for month in (1, 2, 3, 4)]
    assert "data.year_part" in read(file(date=cells)).notes[0]
    assert read(file(date=cells), year_part="month").schema.freq == "MS"
    assert read(file(month=cells)).schema.freq == "MS"
    with pytest.raises(TsgraftError, match="Row 4 has '2019-W54'"):
        read(file(week=["2019-W51", "2019-W52", "2019-W54"]))


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (HOURS, "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M}"),
        (HOURS, "{0:%d/%m/%Y %H:%M:%S} – {1:%d/%m/%Y %H:%M:%S} (CET/CEST)"),
        (HOURS, "{0:%Y-%m-%dT%H:%M}/{1:%Y-%m-%dT%H:%M}"),
        (HOURS, "{0:%Y-%m-%d %H:%M} - {1:%H:%M}"),
        (HOURS, "{0:%Y-%m-%d %H:%M}-{1:%H:%M}"),
        (HOURS, "{0:%m/%d/%Y %I:%M %p} to {1:%m/%d/%Y %I:%M %p}"),
        (HOURS, "{0:%d.%m.%Y - %H:%M}"),
        (HOURS, "[{0:%Y-%m-%d %H:%M}, {1:%Y-%m-%d %H:%M})"),
        (HOURS, "{0:%Y-%m-%d %H:%M} -> {1:%Y-%m-%d %H:%M}"),
        (WEEKS, "from {0:%Y-%m-%d} through {1:%Y-%m-%d}"),
        (WEEKS, "{0:%d %b %y} - {1:%d %b %y}"),
        (WEEKS, "Week of {0:%b %d, %Y}"),
        (WEEKS, "{0:%Y-%m-%d}/{1:%Y-%m-%d}"),
        (WEEKS, "{0:%d.%m.%Y}-{1:%d.%m.%Y}"),
        (WEEKS, "{0:%b %d, %Y} to {1:%b %d, %Y}"),
        (WEEKS, "{0:%d %B %Y} – {1:%d %B %Y}"),
    ],
)
def test_a_range_is_read_as_its_start(times, form, read):
    table = check(read, file(MTU=[form.format(time, time + times.freq) for time in times]), times)
    assert table.schema.timezone is None


def test_other_ranges(read):
    clocks = [f"{time:%H:%M} - {time + HOURS.freq:%H:%M}" for time in HOURS]
    check(read, file(Date=HOURS.strftime("%d.%m.%Y"), Time=clocks), HOURS)
    check(read, file(Datum=HOURS.strftime("%d.%m.%Y"), von=HOURS.strftime("%H:%M")), HOURS)
    check(read, file(end=HOURS + HOURS.freq, start=HOURS), HOURS)
    spans = [f"{time:%b}-{time + pd.DateOffset(months=2):%b %Y}" for time in QUARTERS]
    check(read, file(period=spans), QUARTERS)


@pytest.mark.parametrize("form", ["{0}/{2:02}", "{0}-{2:02}", "{0}-{1}", "FY{0}"])
@pytest.mark.parametrize("name", ["Year", "season"])
def test_a_fiscal_year_is_read_as_its_first(form, name, read):
    years = range(2000, 2011)
    check(read, file(**{name: [form.format(year, year + 1, (year + 1) % 100) for year in years]}), years)


def test_times_in_an_unknown_spelling_are_not_dropped(read):
    text = file(when=[f"Jan {day} - {day + 6}, 2024" for day in (1, 8, 15, 22)])
    with pytest.raises(TsgraftError, match=r"Row 2 has 'Jan 1 - 7, 2024'.*time_column"):
        read(text)
    assert read(text, time_column=False).ticks.tolist() == [0, 1, 2, 3]


FRACTION = (MONTHS.year + (MONTHS.month - 0.5) / 12).round(4)


@pytest.mark.parametrize(
    "columns",
    [
        {"year": MONTHS.year, "month": MONTHS.month, "decimal date": FRACTION},
        {"Yr": MONTHS.year, "Mn": MONTHS.month, "decimal": FRACTION},
        {"date": MONTHS, "serial": (MONTHS - pd.Timestamp("1899-12-16")).days},
        {"time": FRACTION, "Jahr": MONTHS.year, "Monat": MONTHS.month},
        {"year_frac": FRACTION, "Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
        {"date": MONTHS, "year": MONTHS.year, "month": MONTHS.month, "day_of_week": MONTHS.day_of_week},
    ],
)
def test_columns_that_restate_the_time_are_not_forecast(columns, read):
    assert "restate" in str(check(read, file(**columns), MONTHS).notes)


@pytest.mark.parametrize("name", ["year", "date", "decimal_year"])
@pytest.mark.parametrize("fractions", [FRACTION, (MONTHS.year + (MONTHS.month - 1) / 12).round(2)])
def test_fractions_of_years(name, fractions, read):
    check(read, file(**{name: fractions}), MONTHS)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{year}-{part:02}" for year in (2020, 2021, 2022) for part in range(1, 14)],
        [f"Q{part} FY{year}" for year in (20, 21) for part in range(1, 5)],
        [*MONTHS[:20].strftime("%Y-%m"), "2016-19", *MONTHS[21:].strftime("%Y-%m")],
    ],
)
def test_periods_of_no_known_calendar_are_refused(cells, read):
    with pytest.raises(TsgraftError, match="cannot be read as a time"):
        read(file(period=cells))


def test_measurements_with_the_names_of_times_are_forecast(read):
    assert read(file(date=MONTHS, day=np.arange(100, 220, 3), night=3)).schema.targets == (
        "day",
        "night",
        "x",
    )
    assert read(file(year=range(2000, 2020), mm=np.arange(600, 620))).schema.targets == ("mm", "x")


@pytest.mark.parametrize("days", [(1, 15), (1, 16), (15, 31), (5, 20), (10, 25)])
@pytest.mark.parametrize("start", [0, 1])
def test_twice_a_month(days, start, read):
    times = pd.DatetimeIndex([month + pd.DateOffset(day=day) for month in MONTHS for day in days])[start:]
    table = check(read, file(date=times[:60]), times[:60])
    assert list(table.times(table.ticks[-1] + np.arange(1, 11))) == list(times[60:70])
    assert table.schema.seasons == (24,)
    assert np.isnan(read(file(date=times.delete([7, 20]))).values).sum() == 2


def test_paydays_that_avoid_weekends_and_days_summed_to_half_months(read):
    times = pd.date_range("2021-01-15", periods=60, freq="SME")
    check(read, file(date=times.map(pd.offsets.BDay().rollback)), times)
    days = pd.DataFrame({"date": pd.date_range("2023-01-01", "2023-02-28"), "x": 1})
    assert read(days, freq="SMS", duplicates="sum").values.ravel().tolist() == [14, 17, 14, 14]


@pytest.mark.parametrize("name", ["Month", "date", "period", "when"])
@pytest.mark.parametrize("form", ["%y-%b", "%y %B", "%y/%b"])
def test_a_short_year_before_its_month(form, name, read):
    check(read, file(**{name: MONTHS.strftime(form)}), MONTHS)


def test_a_short_year_before_its_month_across_the_top(read):
    frame = pd.DataFrame([range(40), range(1, 41)], ["tea", "rum"], MONTHS.strftime("%y-%b"))
    table = read(frame.rename_axis("item").to_csv())
    assert list(table.times(table.ticks)) == 2 * list(MONTHS)


@pytest.mark.parametrize("freq", ["D", "W"])
def test_days_without_a_year_are_not_taken_for_months(freq, read):
    with pytest.raises(TsgraftError, match="cannot be read as a time"):
        read(file(date=pd.date_range("2015", "2015-12-31", freq=freq).strftime("%d-%b")))


@pytest.mark.parametrize("name", ["date", "year", "decimal date", "time"])
@pytest.mark.parametrize("freq", ["D", "W"])
@pytest.mark.parametrize(("into_day", "digits"), [(0, 3), (0, 4), (0.5, 3), (0.5, 6), ("julian", 4)])
def test_days_as_decimal_years(into_day, digits, freq, name, read):
    days = pd.date_range("2014-11-02", "2017-03-01", freq=freq)
    if into_day == "julian":
        years = 2000 + (days - pd.Timestamp("2000")).days / 365.25
    else:
        years = days.year + (days.day_of_year - 1 + into_day) / (365 + days.is_leap_year)
    check(read, file(**{name: np.round(years, digits)}), days)
