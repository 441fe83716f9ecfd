"""`optlab export`: writes a filled copy of the instructor's grade sheet, and a feedback zip."""

from collections import Counter, defaultdict
from pathlib import Path

from autograder.bundle import read_released_notebook
from autograder.common.files import build_zip, write_atomically
from autograder.common.formatting import format_count, format_truncated_list
from autograder.common.names import normalize_text
from autograder.course import Course, CourseError
from autograder.export.feedback_files import collect_feedback_files
from autograder.export.filling import ExportWarning, fill_grade_sheet
from autograder.export.matching import SheetMatches, match_submissions
from autograder.export.times import apply_sheet_times
from autograder.gradebook.lateness import load_time_zone
from autograder.gradebook.scores import ScoreTable
from autograder.gradebook.submissions import Member, load_submissions, save_submissions
from autograder.lab_context import open_lab
from autograder.lms.adapter import ExportPaths
from autograder.lms.columns import ColumnQuery
from autograder.lms.grade_sheet import GradeSheet
from autograder.lms.registry import ADAPTERS, read_grade_sheet
from autograder.notebook.questions import HEADING_PATTERN

MAX_LISTED_UNMARKED = 20  # before marking starts, the list would be the whole class


def export_grades(
    course: Course,
    lab: str,
    sheet_path: Path,
    *,
    column: str | None = None,
    partial: bool = False,
    penalty: bool | None = None,
) -> str:
    """Write the files to upload to results/LAB/, and return a summary for the instructor.

    `column` names the column to fill. `partial` also fills rows that await marking. `penalty`
    selects whether to deduct late penalties; `None` deducts them unless the LMS applies its own.
    """
    sheet_path = Path(sheet_path)
    sheet = read_grade_sheet(sheet_path, ColumnQuery(lab, _read_lab_title(course, lab), column))
    adapter = ADAPTERS[sheet.lms_name]
    with open_lab(course, lab) as context:
        table = context.read_score_table()
        matches = match_submissions(sheet, table.rows)
        _validate_matches(sheet_path.name, sheet, table, matches)
        _update_submission_records(course, lab, sheet, matches)
        table = context.publish_results().table
        matches = match_submissions(sheet, table.rows)

    filled_scores, warnings = fill_grade_sheet(sheet, table, matches, partial, penalty)
    filled_path = course.get_results_directory(lab) / f"{sheet_path.stem}-filled.csv"
    write_atomically(filled_path, sheet.to_bytes())
    feedback_files, undeliverable = collect_feedback_files(
        course, table, adapter, matches, filled_scores
    )
    zip_path = course.get_results_directory(lab) / f"{adapter.name}-feedback.zip"
    if feedback_files:
        write_atomically(zip_path, build_zip(feedback_files))
        warnings[ExportWarning.NOT_IN_ZIP] = undeliverable
    else:
        zip_path.unlink(missing_ok=True)  # an earlier export's may have rows that are now held

    paths = ExportPaths(filled_path, zip_path if feedback_files else None, course.root / "feedback")
    lines = [
        f"Filled {len(filled_scores):,} of {format_count(len(sheet.roster), 'row')} in the column "
        f"{sheet.header[sheet.grade_column].strip()}, out of {sheet.max_grade:g}."
    ]
    for warning, students in warnings.items():
        if students:
            is_long = warning is ExportWarning.UNMARKED and len(students) > MAX_LISTED_UNMARKED
            listing = "grades.csv names them" if is_long else "; ".join(students)
            heading = warning.value.format(
                lms=adapter.display_name, feedback_directory=paths.feedback_directory
            )
            lines.append(f"{heading} ({len(students)}):\n  {listing}")
    submissions = {row: score.submission for row, score in matches.scores.items()}
    return "\n".join(lines + adapter.get_upload_instructions(sheet, submissions, paths))


def _read_lab_title(course: Course, lab: str) -> str:
    """Return the first heading in the first cell of the released notebook, or ""."""
    cells = read_released_notebook(course, lab).cells
    heading = HEADING_PATTERN.search(cells[0].source) if cells else None
    return heading[1] if heading else ""


def _validate_matches(
    filename: str, sheet: GradeSheet, table: ScoreTable, matches: SheetMatches
) -> None:
    """Raise `CourseError` if nothing is graded, or if `sheet` is for another assignment."""
    if not table.graded_rows:
        raise CourseError(f"No submission for {table.lab} has been graded. Run optlab grade first.")
    advice = "Check that it is this assignment's sheet. Nothing was written."
    if matches.name_mismatches and len(matches.name_mismatches) >= len(matches.scores):
        raise CourseError(
            f"{filename} has other people under the same ids: "
            f"{format_truncated_list(matches.name_mismatches, 3)}. {advice}"
        )
    if not matches.scores and not matches.ambiguous_matches:
        if any(score.submission.has_anonymous_id for score in table.rows):
            advice = "The download is anonymous. Turn that off in Canvas, and grade a new download."
        raise CourseError(
            f"No row of {filename} matches a submission: the sheet has "
            f"{format_truncated_list([row.label for row in sheet.roster], 3)}, "
            "and the submissions are from "
            f"{format_truncated_list([score.student for score in table.rows], 3)}. {advice}"
        )


def _update_submission_records(
    course: Course, lab: str, sheet: GradeSheet, matches: SheetMatches
) -> None:
    """Store the data that only `sheet` has: each submission's members and its times."""
    submissions = load_submissions(course, lab, include_removed=True)
    name_counts = Counter(normalize_text(row.name) for row in sheet.roster)
    zone, has_stable_ids = load_time_zone(course, lab), ADAPTERS[sheet.lms_name].has_stable_user_ids
    rows_by_student = defaultdict(list)
    for row, score in matches.scores.items():
        rows_by_student[score.student].append(row)
    for student, rows in rows_by_student.items():
        submission, notebook_path = submissions[student], course.get_submission_path(student, lab)
        is_group = student in matches.group_ids
        submission.members = [
            Member(
                row.name,
                row.email,
                has_namesake=name_counts[normalize_text(row.name)] > 1,
                lms_id=row.lms_id if is_group and has_stable_ids else "",
            )
            for row in rows
            if row.name
        ]
        submission.is_group = is_group and bool(submission.members)
        apply_sheet_times(submission, rows, notebook_path, zone)
    save_submissions(course, lab, submissions)
