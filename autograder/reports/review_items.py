"""Collects the submissions that the class report lists for the instructor's review."""

from collections import defaultdict
from collections.abc import Iterator

from autograder.common.formatting import format_number
from autograder.gradebook.scores import ScoreTable, StudentScore
from autograder.lms.registry import ADAPTERS
from autograder.reports.teams import ReviewItem, check_teams

UNEQUAL_MARKS_TITLE = "Identical answers, different marks"


def collect_review_items(table: ScoreTable) -> dict[str, list[ReviewItem]]:
    """Return the review items of `table`, grouped by `ReviewItem.kind` in display order."""
    items = [
        ReviewItem("Not graded", [row], row.rejection_reason)
        for row in table.rows
        if row.rejection_reason
    ]
    for row in table.graded_rows:
        for score in row.pending_scores:
            if score.result.review_reason:
                detail = f"{score.question.title}: {score.result.review_reason}"
                items.append(ReviewItem("Code that needs a person", [row], detail))
    items += check_teams(table.rows)
    items += find_unequal_marks(table)
    for row in table.graded_rows:
        items += find_student_review_items(table, row)
    for name in table.deadline.unmatched_extensions:
        detail = f"{name} has sent nothing yet, or has a namesake. If so, extend by id."
        items.append(ReviewItem("Extension that counts for nobody", [], detail))
    items_by_kind = defaultdict(list)
    for item in items:
        items_by_kind[item.kind].append(item)
    return items_by_kind


def find_unequal_marks(table: ScoreTable) -> Iterator[ReviewItem]:
    """Yield an item for each group of identical answers whose points differ."""
    for question in table.questions:
        rows_by_group = defaultdict(list)
        for row in table.graded_rows:
            if group_key := row.question_scores[question.cell].answer.group_key:
                rows_by_group[group_key].append(row)
        for rows in rows_by_group.values():
            points = [format_number(row.question_scores[question.cell].points) for row in rows]
            if len(set(points)) > 1:
                detail = f"{question.title}: {', '.join(points)}. Each keeps the mark it was given."
                yield ReviewItem(UNEQUAL_MARKS_TITLE, rows, detail)


def find_student_review_items(table: ScoreTable, row: StudentScore) -> Iterator[ReviewItem]:
    """Yield the items that concern only the graded submission `row`."""
    if row.is_flagged:
        yield ReviewItem("Flagged in formgrader", [row], "")
    for score in row.question_scores.values():
        title = score.question.title
        if score.review_note:
            detail = f"{title}: {score.review_note} It still counts."
            yield ReviewItem("See that the hand mark still fits", [row], detail)
        if score.is_overridden:
            points = format_number(score.points)
            automatic_points = format_number(score.to_points(score.automatic_share))
            detail = f"{title}: {points} in place of {automatic_points}. {score.comment}"
            yield ReviewItem("Automatic mark changed by hand", [row], detail)
    if table.deadline.due and row.submitted_at is None:
        detail = "It has no penalty."
        if row.submission.is_late:
            adapter = ADAPTERS.get(row.submission.lms_name)
            detail = f"{adapter.display_name if adapter else 'The LMS'} flags it as late. {detail}"
        yield ReviewItem("Time of handing in unknown", [row], detail)
    if row.submission.notes:
        yield ReviewItem("Choice of file", [row], " ".join(row.submission.notes))
    test_points = sum(score.points or 0.0 for score in row.test_scores)
    if row.is_blank:
        yield ReviewItem("Sent the blank hand-out", [row], "Perhaps the wrong file.")
    elif test_points < sum(question.points or 0.0 for question in table.test_questions) / 2:
        titles = [score.question.title for score in row.test_scores if score.result.share < 1]
        yield ReviewItem("Under half marks for the code", [row], f"Failed {', '.join(titles)}.")
