"""The `optlab` command. It parses arguments and prints results. Lazy imports keep --help fast."""

import errno
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from autograder.common.formatting import quote_shell_argument
from autograder.course import Course, CourseError
lazy from autograder import authoring
lazy from autograder.authoring.site import build_site
lazy from autograder.demo import run_demo
lazy from autograder.export.command import export_grades
lazy from autograder.gradescope.package import write_package
lazy from autograder.grading.batch import grade_lab
lazy from autograder.marking.commands import serve_marking_page, split_marking
lazy from autograder.marking.csv_import import import_manual_grades
lazy from autograder.roster.deadlines import set_due_date, set_extension, set_submission_time
lazy from autograder.roster.students import (
    format_grade_history,
    merge_students,
    remove_student,
    rename_student,
    restore_student,
)
lazy from autograder.roster.totals import write_totals


class CommandGroup(click.Group):
    """Prints a `CourseError`, `MemoryError` or `OSError` without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in order of definition, which follows the workflow

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CourseError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                "Out of memory. Free some memory, or grade with fewer --jobs, then run this again."
            ) from error
        except BrokenPipeError:  # for example after `| head`; click exits silently
            raise
        except OSError as error:
            raise click.ClickException(describe_os_error(error)) from error


def describe_os_error(error: OSError) -> str:
    message = ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        directory = tempfile.tempdir or "the temporary directory"
        return f"{message}. Make room for the course and in {directory}, then run this again."
    return f"{message}."


course_option = click.option(
    "--course",
    default=".",
    callback=lambda _context, _option, directory: Course.open(directory),
    metavar="COURSE",
    help="The directory created by `optlab init`.  [default: the current one]",
)


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="optimization-lab")
def main() -> None:
    """Set, grade and return the labs of Optimization Lab.

    \b
    To see it all work:
      optlab demo

    \b
    To run a course:
      optlab init mycourse
      optlab grade lab1_gradient submissions.zip --course mycourse
      optlab mark lab1_gradient --course mycourse
      optlab export lab1_gradient worksheet.csv --course mycourse
    """
    # jsonschema would spend 1.5 s importing this optional parser, which notebooks never need.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # A character that the console cannot encode must not abort a command.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]


@main.command()
@click.argument("directory", metavar="[DIR]", default="demo", type=click.Path(path_type=Path))
def demo(directory: Path) -> None:
    """Make a course and grade a synthetic class in it.

    DIR is ./demo by default. It must be new, empty or an earlier demo.
    """
    click.echo(run_demo(directory, click.echo))


@main.command()
@click.argument("directory", metavar="COURSE")
@click.option(
    "--from",
    "previous_directory",
    metavar="OLD",
    help="Start from that course's labs, exercises, settings and rubrics, with new hidden cases.",
)
def init(directory: str, previous_directory: str | None) -> None:
    """Create a course directory with the labs.

    COURSE must be new or empty: nothing is ever overwritten. It will hold the model answers and
    the hidden cases, so give students only the zips in COURSE/handouts.
    """
    previous_course = Course.open(previous_directory) if previous_directory else None
    _print_handout_paths(authoring.init_course(directory, previous_course))
    click.echo(
        "The rest of the directory contains answers and hidden cases: keep it private.\n"
        "When the submissions arrive:\n"
        f"  optlab grade LAB SUBMISSIONS --course {quote_shell_argument(directory)}"
    )


@main.command()
@course_option
def release(course: Course) -> None:
    """Rebuild the hand-outs after you edit source/.

    It is safe in mid-term: the cases and the marks given are kept. If a source notebook has an
    error, nothing changes.
    """
    notes = authoring.release_course(course)
    _print_handout_paths(course)
    for note in notes:
        click.echo(note)


def _print_handout_paths(course: Course) -> None:
    click.echo("Give these to your students:")
    for lab in course.labs:
        click.echo(f"  {course.get_handout_path(lab)}")


@main.command()
@course_option
@click.option("--pdf", is_flag=True, help="Also print the book as a PDF, which the site links to.")
def site(course: Course, pdf: bool) -> None:
    """Build the book with this course's labs.

    COURSE/site shows the labs as they were last released, and offers their hand-outs. It holds no
    answer and no hidden case, so you can publish it.
    """
    front_page = build_site(course, pdf, click.echo)
    click.echo(
        f"Open {front_page}\nTo publish it, copy that directory, and no other, to a web server."
    )


@main.command()
@click.argument("lab")
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@course_option
@click.option(
    "--student",
    "students",
    multiple=True,
    metavar="ID",
    help="Grade only this student, or say whose a single notebook is. May be repeated.",
)
@click.option("--force", is_flag=True, help="Also grade unchanged submissions.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Grade N notebooks at once.")
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Run students' code unconfined, with access to all your files.",
)
def grade(
    lab: str, submissions: Path | None, course: Course, no_sandbox: bool, **options: Any
) -> None:
    """Grade a lab, and write marks, a report and feedback.

    LAB is a name such as lab1_gradient. SUBMISSIONS is a download from Moodle, Canvas,
    Blackboard or Brightspace, a directory of notebooks, or one notebook.
    Omit it to grade the submissions already in the course. Manual grades are kept.
    """
    course.require_lab(lab)
    click.echo(grade_lab(course, lab, submissions, sandbox=not no_sandbox, **options))


@main.command()
@click.argument("lab")
@course_option
@click.option(
    "--share",
    "marker_count",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Write a page for each of N markers, which works on their own laptop.",
)
@click.option(
    "--by",
    type=click.Choice(["question", "student"]),
    default="question",
    show_default=True,
    help="How to split the answers among the markers.",
)
@click.option(
    "--import",
    "csv_paths",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Import marks from a CSV file with the columns student, question, points and comment. "
    "May be repeated.",
)
@click.option(
    "--on-conflict",
    type=click.Choice(["keep", "replace"]),
    help="What to do with a mark that the file contradicts.  [default: list them, and stop]",
)
@click.option("--port", type=click.IntRange(0, 65535), help="Serve the page on this port.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def mark(
    lab: str,
    course: Course,
    marker_count: int | None,
    by: str,
    csv_paths: tuple[Path, ...],
    on_conflict: str | None,
    port: int | None,
    no_browser: bool,
) -> None:
    """Mark written answers, and code that needs manual review.

    It opens a page in your browser, which only this machine can reach. Changes are saved at once.
    """
    course.require_lab(lab)
    if csv_paths and marker_count:
        raise click.UsageError("--share and --import cannot be used together.")
    if csv_paths:
        click.echo(import_manual_grades(course, lab, csv_paths, on_conflict))
    elif marker_count:
        click.echo(split_marking(course, lab, marker_count, by_question=by == "question"))
    else:
        serve_marking_page(course, lab, port, not no_browser, click.echo)


@main.command()
@click.argument("lab")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@course_option
@click.option(
    "--column", metavar="NAME", help="The column to fill, if not found by the lab's name."
)
@click.option(
    "--partial",
    is_flag=True,
    help="Also fill in students whose answers await marking, with their marks so far.",
)
@click.option(
    "--penalty/--no-penalty",
    default=None,
    help="Deduct late penalties, or leave that to the LMS. "
    "[default: deduct them, except where Canvas flags the work as late]",
)
def export(lab: str, file: Path, course: Course, **options: Any) -> None:
    """Fill in a mark sheet to upload.

    FILE is Moodle's grading worksheet, or the gradebook from Canvas, Blackboard or Brightspace.
    It is not modified: the copy to upload goes in COURSE/results/LAB, with a zip of feedback.
    """
    course.require_lab(lab)
    click.echo(export_grades(course, lab, file, **options))


@main.command()
@click.argument("lab")
@course_option
def gradescope(lab: str, course: Course) -> None:
    """Package a lab's grader for Gradescope.

    The zip is COURSE/gradescope/LAB.zip. It gives the marks and diagnoses of `optlab grade`.
    """
    course.require_lab(lab)
    click.echo(write_package(course, lab))


@main.command()
@course_option
def totals(course: Course) -> None:
    """Sum the scores of all labs, with one row per person.

    The table is COURSE/results/totals.csv.
    """
    click.echo(write_totals(course))


@main.command()
@click.argument("lab")
@click.argument("when", required=False)
@click.option(
    "--penalty",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="The percentage of the lab's points deducted per day late.",
)
@course_option
def due(lab: str, when: str | None, penalty: float | None, course: Course) -> None:
    """Set or show a lab's due date and late penalty.

    WHEN is such as "2027-03-05 17:00 Europe/Paris" or "2027-03-05 17:00 +01:00". Its time zone
    becomes the course's, which is at first this machine's. A date alone means the end of that day,
    and "none" removes the due date.
    """
    click.echo(set_due_date(course, lab, when, penalty))


@main.command()
@click.argument("lab")
@click.argument("student")
@click.argument("days", type=click.FloatRange(0, 1000))
@course_option
def extend(lab: str, student: str, days: float, course: Course) -> None:
    """Give one student more days for a lab.

    STUDENT is an id or a name. 0 days removes an extension.
    """
    click.echo(set_extension(course, lab, student, days))


@main.command()
@click.argument("lab")
@click.argument("student")
@click.argument("when")
@course_option
def sent(lab: str, student: str, when: str, course: Course) -> None:
    """Record when a student submitted a lab.

    Use it if the download has no submission time, or a wrong one.
    """
    click.echo(set_submission_time(course, lab, student, when))


@main.group(cls=CommandGroup)
def student() -> None:
    """Merge, rename or remove a student, or see their marks' history.

    Name a student by id, or by name if nobody shares it. No work or mark is ever deleted.
    """


@student.command()
@click.argument("target", metavar="ID")
@click.argument("other")
@course_option
def merge(target: str, other: str, course: Course) -> None:
    """Merge two students under the first ID.

    If both submitted a lab, the first's submission counts, unless it could not be graded.
    """
    click.echo(merge_students(course, target, other))


@student.command()
@click.argument("old", metavar="ID")
@click.argument("new")
@course_option
def rename(old: str, new: str, course: Course) -> None:
    """Give a student another id."""
    click.echo(rename_student(course, old, new))


@student.command()
@click.argument("query", metavar="ID")
@click.option("--lab", metavar="LAB", help="Remove from this lab only.")
@course_option
def remove(query: str, lab: str | None, course: Course) -> None:
    """Exclude a student from the labs graded so far, even after a new download."""
    click.echo(remove_student(course, query, lab))


@student.command()
@click.argument("query", metavar="ID")
@course_option
def restore(query: str, course: Course) -> None:
    """Restore a removed student."""
    click.echo(restore_student(course, query))


@student.command()
@click.argument("query", metavar="ID")
@course_option
def history(query: str, course: Course) -> None:
    """List who gave each of a student's manual grades, and when."""
    click.echo(format_grade_history(course, query))
