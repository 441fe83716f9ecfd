import os
import subprocess
import sys
from datetime import datetime

import pytest

from autograder.common.dates import DATE_LOCALES, parse_time, to_utc


@pytest.mark.parametrize(
    ("text", "expected_local_time"),
    [
        ("2027-03-05", "2027-03-05 23:59:59"),
        ("2027/3/5 0:30", "2027-03-05 00:30"),
        ("Monday, 11 January 2027, 12:30 AM", "2027-01-11 00:30"),
        ("Jan 2, 2027 12:05 pm", "2027-01-02 12:05"),
        ("2 juill. 2027 21:35", "2027-07-02 21:35"),
        ("mardi 5 janvier 2027, 14 h 14", "2027-01-05 14:14"),
        ("2 de enero de 2027 21:35", "2027-01-02 21:35"),
        ("2. März 2027 21:35", "2027-03-02 21:35"),
        ("10 set 2027 08:35", "2027-09-10 08:35"),
    ],
)
def test_parse_time(text, expected_local_time):
    assert parse_time(text, DATE_LOCALES) == to_utc(datetime.fromisoformat(expected_local_time))


@pytest.mark.parametrize(
    "text",
    [
        "05/03/2027",
        "Fri 05/03/2027 10:00",
        "2027-13-05",
        "2027-03-05 +01:00",
        "2027-03-05 17:00 CHAST",
        "Jan 2, 2027 13:05 PM",
        "tomorrow",
        "2027-03-05 17:00 Europe/Nowhere",
        "2027-03-05 17:00 +01:00 Europe/Paris",
    ],
)
def test_parse_time_rejects_ambiguous_or_invalid(text):
    assert parse_time(text) is None


def test_parse_time_imports_lazily_and_accepts_posix_zone():
    script = """
import sys
from autograder.common.dates import parse_time
assert parse_time("2027-03-05 17:00") and "dateparser" not in sys.modules
assert parse_time("5 March 2027 17:00") == parse_time("2027-03-05 17:00")
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TZ": "CET-1CEST"}, check=True)
