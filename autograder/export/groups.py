"""Finds a group's members in `AUTHORS`, if the download has the user id of only one of them."""

from autograder.common.names import GROUP_WORDS, normalize_text, split_words
from autograder.gradebook.scores import StudentScore
from autograder.lms.grade_sheet import GradeSheet, RosterRow


def find_author_rows(sheet: GradeSheet, score: StudentScore) -> dict[str, set[RosterRow]]:
    """Return the rows of `sheet` that each declared author of `score` can denote."""
    rows_by_author = {}
    for author in score.outcome.authors:
        rows = sheet.match_by_name(author).rows
        if not rows and len(split_words(author)) > 1:  # either side may omit a middle name
            rows = sheet.name_index.find_partial_matches(author)
        rows_by_author[author] = rows
    return rows_by_author


def is_group_submission(
    name: str, id_rows: set[RosterRow], rows_by_author: dict[str, set[RosterRow]]
) -> bool:
    """Return whether the file's `name` is that of a group to which one of `id_rows` belongs."""
    author_rows = set().union(*rows_by_author.values())
    if author_rows:
        return not author_rows.isdisjoint(id_rows)
    return any(word in normalize_text(name) for word in GROUP_WORDS)
