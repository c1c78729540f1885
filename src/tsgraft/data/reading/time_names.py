"""What a column's name says about time."""

import re
from functools import lru_cache

_DATE = r"(.*[ _.])?(date|date_?time|time_?stamp|datum|fecha)([ _]?\(.*\)|[ _]utc)?|date time|ds"
_TIME = (
    r"(t|ts|dt|unix|epoch|time|zeit|year|jahr|année|año|period|(time[ _]?)?step|time[ _](idx|index|period)"
    r"|(dec(imal)?|frac(tional)?|fiscal)[ _.]?(year|yr|time)|(year|yr)[ _.]?(dec(imal)?|frac(tion)?))( ?[(\[].*)?"
)
UNIT_WORDS = {
    "year": "year|yr|yyyy|jahr|année|año|ano|anno|jaar",
    "quarter": "quarter|qtr|quartal|kwartaal|trimestre",
    "month": "month|mon?|mn|mm|monat|mois|mes|maand",
    "week": "week|wk|ww|kw|woche|semaine|semana|epiweek|week ?of ?year",
    "day": "day|dy|dd|tag|jour|d[ií]a|day ?of ?month",
    "hour": "hour|hr|hh|stunde|heure",
    "minute": "minute",
    "time": "time|zeit|uhrzeit|interval|von|from|start ?time",
    "doy": "doy|day ?of ?year",
    "period": "period",
    "other": "weekday|dow|day ?of ?week|(year|yr|yyyy) ?(month|mon?|mm|week|wk|ww|quarter|qtr|q)",
}
HIGHEST = {"half": 2, "quarter": 4, "month": 12, "week": 53, "day": 31, "doy": 366, "hour": 24, "minute": 59}


def names_a_date(name: str) -> bool:
    return bool(re.fullmatch(_DATE, name, re.IGNORECASE))


def names_a_time(name: str) -> bool:
    """As `t`, `step` and `year` do, under which numbers may be the time."""
    return bool(re.fullmatch(_TIME, name, re.IGNORECASE))


def names_a_stretch(name: str) -> bool:
    return unit_of(name) in ("quarter", "month", "week", "day", "other")


def is_timely(name: str) -> bool:
    return names_a_date(name) or names_a_time(name) or names_a_stretch(name)


@lru_cache(maxsize=1024)
def unit_of(name: str) -> str | None:
    """The part of a date that the name speaks of."""
    word = re.sub(r"^(iso|fiscal) ?| ?(no|nr|num|number)$", "", re.sub(r"[\W_]+", " ", name.lower()).strip())
    return next((unit for unit, words in UNIT_WORDS.items() if re.fullmatch(words, word)), None)
