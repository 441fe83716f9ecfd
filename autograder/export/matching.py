"""Matches submissions to the rows of a grade sheet. An ambiguous match is never used."""

from collections import defaultdict
from dataclasses import dataclass, field

from autograder.export.groups import find_author_rows, is_group_submission
from autograder.gradebook.scores import StudentScore
from autograder.lms.grade_sheet import GradeSheet, RosterMatch, RosterRow
from autograder.lms.registry import ADAPTERS


@dataclass
class SheetMatches:
    """The result of matching a lab's submissions to a grade sheet."""

    scores: dict[RosterRow, StudentScore] = field(default_factory=dict)
    group_ids: set[str] = field(default_factory=set)  # student ids of group submissions
    unmatched_submissions: list[str] = field(default_factory=list)  # student ids
    ambiguous_matches: list[str] = field(default_factory=list)  # descriptions
    ambiguous_rows: set[RosterRow] = field(default_factory=set)
    name_mismatches: list[str] = field(default_factory=list)  # descriptions: same id, other name
    unmatched_authors: list[str] = field(default_factory=list)  # descriptions

    def add_ambiguity(self, description: str, rows: set[RosterRow]) -> None:
        self.ambiguous_matches.append(description)
        self.ambiguous_rows |= rows


def match_submissions(sheet: GradeSheet, scores: list[StudentScore]) -> SheetMatches:
    """Return the score for each row of `sheet` that exactly one submission matches."""
    roster_matches = _find_roster_matches(sheet, scores)
    matches = SheetMatches()
    scores_by_row, declared_scores_by_row = defaultdict(list), defaultdict(list)
    for score in scores:
        student, match = score.student, roster_matches[score.student]
        for row in _resolve_group(sheet, score, match, matches):
            declared_scores_by_row[row].append(score)
        if match.is_group:
            matches.group_ids.add(student)
        if match.has_name_mismatch:
            label = next(iter(match.rows)).label
            matches.name_mismatches.append(f"{label} is {score.submission.name} here")
            matches.add_ambiguity(f"{student} has the number of {label}", match.rows)
        elif len(match.candidates) > 1:
            matches.add_ambiguity(f"{student} could be {' or '.join(match.candidates)}", match.rows)
        elif not match.rows:
            matches.unmatched_submissions.append(student)
        else:
            for row in match.rows:
                scores_by_row[row].append(score)

    for row in sheet.roster:
        # A notebook that was added later supersedes a submission that could not be graded.
        # A student's own submission supersedes a group's that only declares them.
        candidates = (
            [s for s in scores_by_row[row] if not s.rejection_reason]
            or declared_scores_by_row[row]
            or scores_by_row[row][:1]
        )
        if len(candidates) == 1:
            matches.scores[row] = candidates[0]
        elif candidates:
            students = " and ".join(score.student for score in candidates)
            matches.add_ambiguity(f"{students} all fit {row.label}", {row})
    return matches


def _resolve_group(
    sheet: GradeSheet, score: StudentScore, match: RosterMatch, matches: SheetMatches
) -> set[RosterRow]:
    """Return the other members if the name in `match` is a group's, and clear its mismatch."""
    if not (match.has_name_mismatch and ADAPTERS[sheet.lms_name].names_one_group_member):
        return set()
    rows_by_author = find_author_rows(sheet, score)
    if not is_group_submission(score.submission.name, match.rows, rows_by_author):
        return set()
    member_rows = set()
    for author, rows in rows_by_author.items():
        if not rows:
            matches.unmatched_authors.append(f"{author} in {score.student}")
        elif len(rows) == 1:
            member_rows |= rows - match.rows
        elif rows.isdisjoint(match.rows):
            labels = " or ".join(sorted(row.label for row in rows))
            matches.add_ambiguity(f"{author} in {score.student} could be {labels}", rows)
    match.has_name_mismatch, match.is_group = False, bool(member_rows)
    return member_rows


def _find_roster_matches(sheet: GradeSheet, scores: list[StudentScore]) -> dict[str, RosterMatch]:
    """Return each student's match, as found by the adapter of the LMS that they submitted to."""
    submissions_by_lms = defaultdict(list)
    for score in scores:
        submissions_by_lms[score.submission.lms_name].append(score.submission)
    # Only a plain file is matched by its student id: other ids contain an LMS's own number.
    matches = {
        s.student: sheet.match_by_name(s.student, s.name, *s.aliases)
        for s in submissions_by_lms.pop("", [])
    }
    for lms_name, submissions in submissions_by_lms.items():
        lms_matches = ADAPTERS[lms_name].find_roster_rows(sheet, submissions)
        matches.update(zip((s.student for s in submissions), lms_matches, strict=True))
    return matches
