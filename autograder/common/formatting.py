"""Formats numbers, lists and shell arguments for messages and pages."""

import re
import shlex
import sys
from collections.abc import Sequence


def format_number(value: float | None) -> str:
    """Return `value` with at most four decimals and no trailing zeros, or "" for None."""
    return "" if value is None else f"{round(value, 4):.10g}"


def format_count(count: float, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`, such as "1 point" or "2 points"."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def quote_shell_argument(argument: object) -> str:
    """Return `argument` quoted for this platform's shell, for a command that the user pastes."""
    text = str(argument)
    if sys.platform != "win32":
        return shlex.quote(text)
    # cmd.exe does not support single quotes.
    return text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"'


def format_truncated_list(items: Sequence[str], max_items: int = 5) -> str:
    """Return the first `max_items` of `items` and a count of the rest: "a, b and 3 more"."""
    suffix = f" and {len(items) - max_items} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix
