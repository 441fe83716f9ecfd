"""Builds the entries of the feedback zip, named so that the LMS delivers each to its student."""

from functools import partial

from autograder.common.files import Files
from autograder.course import Course
from autograder.export.matching import SheetMatches
from autograder.gradebook.scores import ScoreTable, StudentScore
from autograder.lms.adapter import FeedbackDelivery, LmsAdapter
from autograder.lms.grade_sheet import RosterRow
from autograder.reports.feedback import FeedbackWriter


def collect_feedback_files(
    course: Course,
    table: ScoreTable,
    adapter: LmsAdapter,
    matches: SheetMatches,
    filled_scores: dict[RosterRow, StudentScore],
) -> tuple[Files, list[str]]:
    """Return the files for `filled_scores`, and the labels of rows that can receive no file."""
    writer = FeedbackWriter(course, table)
    files: Files = {}
    undeliverable = []
    held_students = {s.student for row, s in matches.scores.items() if row not in filled_scores}
    for row, score in filled_scores.items():
        if score.student in held_students:  # a group's file would also reach the unfilled member
            undeliverable.append(row.label)
            continue
        if score.overdue:  # the stored page has our late penalty, which the export may omit
            html = writer.render_page(score).encode(errors="replace")
        else:
            html = course.get_feedback_path(score.student, table.lab).read_bytes()
        delivery = FeedbackDelivery(
            table.lab,
            row,
            score.submission,
            html,
            render_notebook=partial(writer.render_notebook, score),
            is_group_assignment=bool(matches.group_ids),
        )
        if student_files := adapter.build_feedback_files(delivery):
            files |= student_files
        else:
            undeliverable.append(row.label)
    return files, undeliverable
