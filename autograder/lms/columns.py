"""Finds a lab's column in a full gradebook. Filling the wrong one would overwrite other grades."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autograder.common.names import split_words
from autograder.common.spreadsheet import get_cell
from autograder.course import CourseError
from autograder.lms.grade_sheet import RosterRow

STOP_WORDS = ("and", "the", "of", "assignment", "notebook", "homework", "jupyter")
STEM_LENGTH = 5  # so that "gradients" matches "gradient"


@dataclass(frozen=True)
class ColumnQuery:
    """Describes the grade column to find."""

    lab: str
    lab_title: str  # the notebook's first heading
    column_name: str | None  # the value of --column


def match_assignment_columns(
    header: Sequence[str], pattern: re.Pattern[str]
) -> dict[int, re.Match[str]]:
    """Return the match of each title in `header` that matches `pattern`, by column index."""
    matches = (pattern.fullmatch(title.strip()) for title in header)
    return {column: match for column, match in enumerate(matches) if match}


def find_grade_column(
    query: ColumnQuery,
    header: Sequence[str],
    assignments: Mapping[int, re.Match[str]],
    roster: Sequence[RosterRow],
) -> int:
    """Return the index of the column for `query`, or raise `CourseError` if it is not certain.

    The group "name" of each match in `assignments` is the title without the LMS's suffix.
    """
    names = {column: match["name"] for column, match in assignments.items()}
    if query.column_name:
        return find_named_column(header, names, query.column_name)
    lab_tokens = _tokenize_title(query.lab)
    tokens_by_column = {column: _tokenize_title(name) for column, name in names.items()}
    columns = [c for c, tokens in tokens_by_column.items() if tokens == lab_tokens] or [
        c for c, tokens in tokens_by_column.items() if _contains_phrase(tokens, lab_tokens[:2])
    ]
    if len(tokens_by_column) == 1:
        # Accept the only column if it is empty, unless it has another assignment's number.
        [(column, tokens)] = tokens_by_column.items()
        is_empty = not any(get_cell(row.cells, column) for row in roster)
        if is_empty and (columns or not _count_numbers(tokens)):
            return column
    if len(columns) == 1:
        tokens = tokens_by_column[columns[0]]
        allowed_stems = _get_stems([*lab_tokens, *_tokenize_title(query.lab_title), *STOP_WORDS])
        has_extra_number = _count_numbers(tokens) > _count_numbers(lab_tokens)
        if has_extra_number or not _get_stems(tokens) <= allowed_stems:
            columns = []  # such as "Lab 1.1" or "Pre-lab 1 quiz"
    return _require_one_column(columns, header, names, query.lab)


def find_named_column(header: Sequence[str], names: Mapping[int, str], column_name: str) -> int:
    """Return the key of `names` whose title equals, or else contains, `column_name`."""
    tokens = _tokenize_title(column_name)
    columns = [
        c for c in names if tokens in (_tokenize_title(header[c]), _tokenize_title(names[c]))
    ] or [c for c in names if _contains_phrase(_tokenize_title(header[c]), tokens)]
    return _require_one_column(columns, header, names, repr(column_name))


def _require_one_column(
    columns: list[int], header: Sequence[str], names: Mapping[int, str], description: str
) -> int:
    if len(columns) != 1:
        options = "".join(f'\n  --column "{header[c].strip()}"' for c in columns or names)
        problem = "Several columns match" if columns else "No column matches"
        advice = f"Choose one:{options}" if options else "The sheet has no assignment column."
        raise CourseError(f"{problem} {description}. {advice}")
    return columns[0]


def _tokenize_title(title: str) -> list[str]:
    """Return the words and numbers of `title`: "Lab02_Newton" gives ["lab", "2", "newton"]."""
    return split_words(re.sub(r"0*(\d+)", r" \1 ", title))


def _contains_phrase(tokens: list[str], phrase: list[str]) -> bool:
    return f" {' '.join(phrase)} " in f" {' '.join(tokens)} "


def _count_numbers(tokens: list[str]) -> int:
    return sum(token.isdigit() for token in tokens)


def _get_stems(tokens: list[str]) -> set[str]:
    return {token[:STEM_LENGTH] for token in tokens}
