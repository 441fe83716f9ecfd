"""Formats the summary of a class report that commands such as `optlab grade` print."""

from autograder.common.formatting import format_count, format_number, quote_shell_argument
from autograder.course import Course
from autograder.notebook.cells import get_exercise_name
from autograder.reports.report import ClassReport


def format_summary(course: Course, report: ClassReport) -> str:
    """Return the main figures of `report`, the output paths, and the next command to run."""
    table = report.table
    submissions = format_count(len(table.rows), "submission")
    lines = [f"{table.lab}: graded {len(table.graded_rows):,} of {submissions}."]
    if report.scores:
        median = f"{format_number(report.median)} of {format_number(table.max_score)}"
        lines[0] += f" Median {median}{' so far' if report.pending_count else ''}."
    lines += [f"  {kind}: {len(items)}" for kind, items in report.review_items.items()]
    if report.similar_answers:
        lines.append(f"  Written answers that nearly match another: {len(report.similar_answers)}")
    if most_common := next((mistake for mistake in report.mistakes if mistake.name), None):
        label = f"{get_exercise_name(most_common.question.cell)}:{most_common.name}"
        lines.append(f"  Commonest mistake: {label} ({len(most_common.rows)})")
    lines += [f"Report: {report.path}", f"Marks:  {report.path.with_name('grades.csv')}"]
    return "\n".join([*lines, format_next_step(course, table.lab, report.pending_count)])


def format_next_step(course: Course, lab: str, pending_count: int) -> str:
    course_option = f"--course {quote_shell_argument(course.root)}"
    export = f"download the mark sheet, and run\n  optlab export {lab} SHEET.csv {course_option}"
    if not pending_count:
        return f"Next: {export}"
    answers = format_count(pending_count, "answer")
    return f"Next: mark {answers} with\n  optlab mark {lab} {course_option}\nThen {export}"
