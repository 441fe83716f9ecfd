"""Checks the teams declared in `AUTHORS`, and finds identical submissions outside a team."""

from collections import defaultdict
from dataclasses import dataclass

from autograder.common.formatting import format_number
from autograder.common.names import GROUP_WORDS, NameIndex, sort_name_words, split_words
from autograder.gradebook.scores import StudentScore

COPIES_DIFFER = "Partners' copies differ"
PARTNER_MISSING = "Partner sent nothing"
UNDECLARED_TEAM = "Identical work, no declared pair"


@dataclass
class ReviewItem:
    """One item of the class report that the instructor should review."""

    kind: str  # the heading that it is listed under
    rows: list[StudentScore]
    detail: str


def check_teams(rows: list[StudentScore]) -> list[ReviewItem]:
    """Return the review items for declared teams and identical submissions among `rows`."""
    index = NameIndex[str]()
    for row in rows:
        index.add(row.student, row.submission.name, row.student)
    return _check_declared_teams(rows, index) + _check_identical_copies(rows, index)


def get_team_key(row: StudentScore) -> frozenset[str]:
    """Return a key that is equal for partners who declare each other, and unique otherwise."""
    authors = _get_author_set(row)
    return authors if len(authors) > 1 else frozenset([row.student])


def _list_authors(row: StudentScore) -> list[str]:
    """Return the distinct non-empty names that the notebook declares, as they were typed."""
    names = {sort_name_words(name): name.strip() for name in row.outcome.authors}
    return [name for key, name in names.items() if key]


def _get_author_set(row: StudentScore) -> frozenset[str]:
    return frozenset(map(sort_name_words, _list_authors(row)))


def _find_authors(row: StudentScore, index: NameIndex[str]) -> set[str]:
    """Return the ids of the students that the declared names of `row` can denote."""
    return set().union(*map(index.find_partial_matches, _list_authors(row)))


def _check_identical_copies(rows: list[StudentScore], index: NameIndex[str]) -> list[ReviewItem]:
    rows_by_content = defaultdict(list)
    for row in rows:
        if not row.rejection_reason and not row.is_blank:  # an unmodified hand-out is not a copy
            rows_by_content[row.submission.content_fingerprint].append(row)
    items = []
    for copies in rows_by_content.values():
        if len(copies) == 1:
            continue
        names, author_ids = _list_authors(copies[0]), _find_authors(copies[0], index)
        undeclared_count = sum(row.student not in author_ids for row in copies)
        # If no submitter is recognised, as under anonymous grading, only the count can be checked.
        if len(copies) > len(names) or 0 < undeclared_count < len(copies):
            detail = f"Authors: {' and '.join(names) or 'none given'}."
            items.append(ReviewItem(UNDECLARED_TEAM, copies, detail))
    return items


def _check_declared_teams(rows: list[StudentScore], index: NameIndex[str]) -> list[ReviewItem]:
    rows_by_id = {row.student: row for row in rows}
    # Notebooks that declare the same authors form a team, whatever their filenames.
    teams = defaultdict(list)
    for row in rows:
        if not row.rejection_reason and (authors := _get_author_set(row)):
            teams[authors].append(row)

    items: dict[frozenset[str], ReviewItem] = {}
    for team in teams.values():
        names = _list_authors(team[0])
        submitter_ids = {row.student for row in team}
        ids_by_name = {name: index.find_partial_matches(name) for name in names}
        absent = [name for name in names if ids_by_name[name].isdisjoint(submitter_ids)]
        if len(team) == 1:
            partners = [rows_by_id[s] for name in absent for s in sorted(ids_by_name[name])]
            if len(partners) > len(absent):  # among namesakes, keep those who declare this student
                partners = [row for row in partners if submitter_ids & _find_authors(row, index)]
            team = team + partners
        elif len(names) == 1:
            continue  # namesakes, or copies that `_check_identical_copies` reports
        if item := _check_team(team, names, absent):
            items[frozenset(row.student for row in team)] = item
    return list(items.values())


def _check_team(
    team: list[StudentScore], names: list[str], absent_names: list[str]
) -> ReviewItem | None:
    prefix = f"Authors: {' and '.join(names)}."
    if any(row.rejection_reason for row in team):
        return ReviewItem(PARTNER_MISSING, team, f"{prefix} One's work could not be graded.")
    if len({row.submission.content_fingerprint for row in team}) > 1:
        scores = " and ".join(format_number(row.score) for row in team)
        return ReviewItem(COPIES_DIFFER, team, f"{prefix} Graded apart: {scores} points.")
    # An LMS delivers a group's submission once, under the group's name.
    is_lms_group = absent_names == names and _is_group_name(team[0].submission.name)
    if len(team) == 1 and len(names) > 1 and not is_lms_group:
        is_identified = 0 < len(absent_names) < len(names)
        partner = " or ".join(absent_names) if is_identified else "the partner"
        return ReviewItem(PARTNER_MISSING, team, f"{prefix} Found no work from {partner}.")
    return None


def _is_group_name(name: str) -> bool:
    return any(word.startswith(GROUP_WORDS) for word in split_words(name))
