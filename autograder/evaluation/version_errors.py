"""Patterns of the errors that a different version of a library may not raise."""

import re

from labsolvers.checking.execution.errors import SCALAR_EXPECTED
from labsolvers.checking.faults import Cause

# Errors of code that works on NumPy 2.0 and SciPy 1.15, the oldest that a hand-out accepts.
# These patterns match only fixed phrases, so a match can be shown for a hidden test.
REMOVED_FEATURE_PHRASES = "|".join(
    [
        r"(attribute|import name) '(row_stack|in1d|trapz|tostring)'",
        r"'scipy\.linalg' has no attribute 'kron'",
        r"keyword argument '(newshape|interpolation|fix_imports)'",
        r"reshape\(\) got some positional-only",
        r"must be \(arrays of\) 3-dimensional vectors",
        re.escape(Cause.SIZE_ONE_ARRAY.value),
    ]
)
DEPRECATION_ERROR = r"Error: .*\bis (deprecated|removed)\b"
REMOVED_FEATURE_ERRORS = f"{REMOVED_FEATURE_PHRASES}|{DEPRECATION_ERROR}"
UNKNOWN_NAME_SUMMARY = "an unknown function or keyword"
# A typo also raises these, so they apply only if the libraries are known to differ.
UNKNOWN_NAME_ERRORS = (
    rf"module '[\w.]+' has no attribute '\w+'|unexpected keyword argument '\w+'"
    rf"|{UNKNOWN_NAME_SUMMARY}"
)
VERSION_ERROR_PATTERN = re.compile(
    "|".join([REMOVED_FEATURE_ERRORS, UNKNOWN_NAME_ERRORS, SCALAR_EXPECTED])
)


def summarize_version_error(error: str) -> str:
    """Return a fixed phrase that matches the same pattern as `error`, or "" if none matches."""
    if match := re.search(REMOVED_FEATURE_PHRASES, error):
        return f"a removed feature of NumPy or SciPy ({match[0]})"
    if match := re.search(SCALAR_EXPECTED, error):
        return f"an array where a scalar is expected ({match[0]})"
    if match := re.search(DEPRECATION_ERROR, error):
        return f"Error: a library feature is {match[1]}"
    return UNKNOWN_NAME_SUMMARY if re.search(UNKNOWN_NAME_ERRORS, error) else ""
