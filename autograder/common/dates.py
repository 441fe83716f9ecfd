"""Parses and formats times. Stored times are naive and in UTC, as in nbgrader."""

import functools
import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy from dateparser.date import DateDataParser
lazy from dateparser.timezone_parser import pop_tz_offset_from_string

END_OF_DAY = timedelta(days=1, seconds=-1)
SUPPORTED_YEARS = range(1971, 9999)  # can be converted between zones on every platform
UTC_NAMES = ("UTC", "GMT", "Z")
DATE_LOCALES = ("en", "fr-CA", "es", "de", "nl", "pt", "it")  # fr-CA includes the names of fr
IANA_ZONE_SUFFIX = re.compile(r"(?P<time>.*\S)\s+(?P<zone>[A-Za-z]+(?:/[A-Za-z][\w+-]*)+)")
ISO_FORMAT = re.compile(r"\d{4}-\d\d-\d\d(?P<clock>[ T]\d.*)?")
YEAR_FIRST = re.compile(r"\d{4}[-/.](?P<month>\d\d?)")
MONTH_NAME_AND_YEAR = re.compile(r"[^\W\d_]{3}\W.*\d{4}")
NUMERIC_YEAR_LAST = re.compile(r"\b\d\d?([-/.])\d\d?\1\d{4}")  # day first, or month first?
DATE_AND_CLOCK = re.compile(
    r"(?i)(?P<date>.*[^ ,])[ ,]+(?P<hour>\d\d?)(?::|\sh\s)(?P<minute>\d\d)\s?(?P<meridiem>[ap]m)?"
)


class _ParsedTime(NamedTuple):
    value: datetime
    has_clock: bool


def parse_time(
    text: str, locales: tuple[str, ...] = ("en",), zone: tzinfo | None = None
) -> datetime | None:
    """Return `parse_stated_time(text, locales)` in UTC. `zone` is as in `to_utc`."""
    value = parse_stated_time(text, locales)
    return to_utc(value, zone) if value else None


def parse_stated_time(text: str, locales: tuple[str, ...] = ("en",)) -> datetime | None:
    """Return the time in `text`, or `None` if it is invalid or ambiguous, as 05/03/2027 is.

    The result is naive unless `text` has a zone. A date alone means the end of that day. Month
    names are looked up in `locales`, in order.
    """
    text = text.strip()
    try:
        if match := IANA_ZONE_SUFFIX.fullmatch(text):
            value = _parse_date_and_clock(match["time"], locales)
            if value is None or value.tzinfo:
                return None
            value = value.replace(tzinfo=ZoneInfo(match["zone"]))
        else:
            value = _parse_date_and_clock(text, locales)
    except ValueError, OverflowError, OSError, ZoneInfoNotFoundError:
        return None
    return value if value and value.year in SUPPORTED_YEARS else None


def _parse_date_and_clock(text: str, locales: tuple[str, ...]) -> datetime | None:
    # dateparser takes 2 ms a call. A class has few distinct dates, so cache by the date alone.
    if match := DATE_AND_CLOCK.fullmatch(text):
        date = _parse_cached(match["date"], locales)
        if date is None:
            return None
        if not date.has_clock:
            hour = _to_24_hour(int(match["hour"]), match["meridiem"])
            return date.value.replace(hour=hour, minute=int(match["minute"]))
    parsed = _parse_cached(text, locales)
    if parsed is None:
        return None
    return parsed.value if parsed.has_clock else parsed.value + END_OF_DAY


def _to_24_hour(hour: int, meridiem: str | None) -> int:
    if meridiem is None:
        return hour
    if hour > 12:
        raise ValueError(f"hour must be at most 12 with {meridiem}, got {hour}.")
    return hour % 12 + (12 if meridiem.lower() == "pm" else 0)


@functools.lru_cache(maxsize=1024)
def _parse_cached(text: str, locales: tuple[str, ...]) -> _ParsedTime | None:
    if iso_match := ISO_FORMAT.fullmatch(text):
        try:
            return _ParsedTime(datetime.fromisoformat(text), bool(iso_match["clock"]))
        except ValueError:
            pass  # dateparser also reads "17h00" and "UTC+1"
    year_first = YEAR_FIRST.match(text)
    if not year_first and (NUMERIC_YEAR_LAST.search(text) or not MONTH_NAME_AND_YEAR.search(text)):
        return None
    text_without_zone, zone = pop_tz_offset_from_string(text)
    parser = _get_parser(locales)
    result = parser.get_date_data(text_without_zone)
    if zone and result.date_obj is None and ":" not in text:
        # In a date without a clock, "set" is September in Italian, not a zone.
        result, zone = parser.get_date_data(text), None
    value, has_clock = result.date_obj, result.period == "time"
    # dateparser would swap the month and the day of 2027-13-05.
    if value is None or (year_first and value.month != int(year_first["month"])):
        return None
    if zone is None:
        return _ParsedTime(value, has_clock)
    if not has_clock:
        return None
    zone_name = zone.tzname(None)
    if zone_name in UTC_NAMES or not zone_name.isalpha():
        return _ParsedTime(value.replace(tzinfo=zone), has_clock)
    # Abbreviations are ambiguous (IST names three zones), so accept only the local ones.
    return _ParsedTime(value.astimezone(), has_clock) if zone_name in time.tzname else None


@functools.cache
def _get_parser(locales: tuple[str, ...]) -> DateDataParser:
    return DateDataParser(
        locales=list(locales),
        use_given_order=True,
        settings={
            "PARSERS": ["absolute-time"],
            "STRICT_PARSING": True,
            "RETURN_TIME_AS_PERIOD": True,
            # Results are naive. The default, "local", raises if TZ is not an IANA name.
            "TIMEZONE": "UTC",
            "RETURN_AS_TIMEZONE_AWARE": False,
        },
    )


def to_utc(value: datetime, zone: tzinfo | None = None) -> datetime:
    """Return `value` as a naive UTC time. A naive `value` is in `zone`, or else the machine's."""
    return value.replace(tzinfo=value.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)


def format_local_time(utc_time: datetime, zone: tzinfo | None = None) -> str:
    """Return `utc_time` as text in `zone`, or else in the machine's zone."""
    return f"{utc_time.replace(tzinfo=UTC).astimezone(zone):%a %d %b %Y, %H:%M %Z}"
