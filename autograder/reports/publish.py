"""Writes all of a lab's result files from one snapshot of its score table."""

from dataclasses import dataclass

from autograder.common.files import write_atomically
from autograder.common.formatting import format_number
from autograder.common.spreadsheet import escape_formula, to_csv
from autograder.course import Course
from autograder.gradebook.scores import ScoreTable
from autograder.gradebook.sync import read_score_table
from autograder.notebook.cells import get_exercise_name
from autograder.reports.feedback import FeedbackWriter
from autograder.reports.report import ClassReport
from autograder.reports.summary import format_summary


@dataclass
class PublishedResults:
    table: ScoreTable
    summary: str  # printed for the instructor; ends with the next command


def publish_results(course: Course, lab: str) -> PublishedResults:
    """Write grades.csv, the feedback pages and the class report of `lab`."""
    table = read_score_table(course, lab)
    write_atomically(course.get_results_directory(lab) / "grades.csv", build_grades_csv(table))
    FeedbackWriter(course, table).write_pages()
    report = ClassReport(course, table)
    report.write_page()
    return PublishedResults(table, format_summary(course, report))


def build_grades_csv(table: ScoreTable) -> bytes:
    """Return grades.csv for `table`. It has a penalty column only if the lab has a due date."""
    exercises = [get_exercise_name(question.cell) for question in table.test_questions]
    csv_rows = [["student", "status", "score", "max_score", *exercises, "mistakes", "penalty"]]
    for row in table.rows:
        points = [
            None if row.rejection_reason else row.question_scores[question.cell].points
            for question in table.test_questions
        ]
        labels = map(escape_formula, [row.student, row.status])
        scores = map(format_number, [row.score, table.max_score, *points])
        penalty = "" if row.rejection_reason else format_number(row.penalty)
        csv_rows.append([*labels, *scores, "; ".join(row.mistakes), penalty])
    return to_csv(fields if table.deadline.due else fields[:-1] for fields in csv_rows)
