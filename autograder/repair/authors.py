"""Parses a notebook's `AUTHORS` assignment without executing it."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from autograder.notebook.parsing import join_source_lines
from autograder.notebook.statements import parse_code_cell

MAX_AUTHORS, MAX_NAME_LENGTH = 10, 200


def parse_authors(sources: Iterable[str]) -> list[str]:
    """Return the names in the last literal assignment to `AUTHORS` in the code `sources`."""
    parsed_cells = (parse_code_cell(source) for source in sources if "AUTHORS" in source)
    values = []
    for statement in chain.from_iterable(cell.statements for cell in parsed_cells):
        if re.match(r"AUTHORS\b", statement):
            with suppress(ValueError, TypeError, SyntaxError):
                value = ast.literal_eval(statement.partition("=")[2].strip())
                values = [value] if isinstance(value, str) else list(value)
    names = (
        join_source_lines(value).strip() for value in values[:MAX_AUTHORS] if isinstance(value, str)
    )
    return [name[:MAX_NAME_LENGTH] for name in names if name]
