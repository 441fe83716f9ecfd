"""`optlab demo`: creates a course, and grades a class of synthetic students."""

import ast
import base64
import copy
import io
import random
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import nbformat
from nbformat.v4 import new_output
from nbgrader.utils import is_solution
lazy from matplotlib.figure import Figure

from autograder.authoring import init_course
from autograder.common.files import build_zip, write_files
from autograder.common.formatting import quote_shell_argument
from autograder.common.spreadsheet import to_csv
from autograder.course import Course, CourseError
from autograder.exercises.exercise import Exercise, MistakeDefinition, Variant
from autograder.export.command import export_grades
from autograder.grading.batch import grade_lab
from autograder.labs import load_course_exercises
from autograder.notebook.cells import get_grade_id
from autograder.notebook.parsing import read_notebook
from autograder.sandbox.client import SandboxUnavailableError

MARKER_FILENAME = "DEMO.txt"
MARKER_TEXT = """\
`optlab demo` made this course. Its students are synthetic: a program wrote their work.
For a fresh demo, delete this directory. Start a real course with `optlab init`.
"""
SURNAMES = ["Right", "Variants", "Pair One", "Pair Two", "Slip", "Slips", "Blank", "Damaged"]
PARTICIPANTS = {f"Synthetic {name}": number for number, name in enumerate(SURNAMES, 101)}
VARIABLE_SUFFIXES = [b"", b"", b"_", b"_now", b"_val"]
SAMPLE_SENTENCES = [
    "The plot shows the same pattern on every run.",
    "I think that this follows from the theorem in the chapter.",
    "The rate depends on the condition number $L/\\mu$.",
    "A smaller step changes the speed, but not the shape of the curve.",
    "Near the optimum, $\\|\\nabla f(x)\\|$ is small and other effects take over.",
    "We tried other settings too, and saw much the same.",
]


class SubmissionGenerator:
    """Generates distinct synthetic submissions from the released notebook of one lab."""

    def __init__(self, course: Course, lab: str, seed: int) -> None:
        self.rng = random.Random(f"{lab} {seed}")
        self.released_notebook = read_notebook(course.get_release_path(lab))
        cells = read_notebook(course.get_source_path(lab)).cells
        self.model_answers = {
            get_grade_id(cell): cell.source for cell in cells if is_solution(cell)
        }
        exercises = load_course_exercises(course.root)
        self.exercises = {name: exercises[name] for name in self.model_answers if name in exercises}

    def sample_mistakes(self, count: int) -> dict[str, str]:
        """Return the source of a known mistake for up to `count` exercises, by exercise name."""
        return self._sample_sources(count, lambda exercise: exercise.mistakes)

    def sample_variants(self, count: int) -> dict[str, str]:
        """Return the source of a correct variant for up to `count` exercises, by exercise name."""
        return self._sample_sources(count, lambda exercise: exercise.variants)

    def _sample_sources(
        self,
        count: int,
        get_answers: Callable[[Exercise], Mapping[str, MistakeDefinition | Variant]],
    ) -> dict[str, str]:
        sources = {
            name: [answer.source for answer in answers.values()]
            for name, exercise in self.exercises.items()
            if (answers := get_answers(exercise))
        }
        names = self.rng.sample(list(sources), min(count, len(sources)))
        return {name: self.rng.choice(sources[name]) for name in names}

    def build_notebook(self, authors: list[str], overrides: Mapping[str, str]) -> bytes:
        """Return a notebook by `authors` with the model answers, except those in `overrides`."""
        notebook = copy.deepcopy(self.released_notebook)
        author_names = " and ".join(authors)
        for cell in notebook.cells:
            grade_id = get_grade_id(cell)
            if grade_id == "authors":
                cell.source = f"AUTHORS = {authors!r}"
            elif is_solution(cell) and cell.cell_type == "markdown":
                sentences = self.rng.sample(SAMPLE_SENTENCES, 3)
                cell.source = " ".join([f"A synthetic answer by {author_names}.", *sentences])
            elif grade_id in self.exercises:
                code = self._rename_variables(overrides.get(grade_id, self.model_answers[grade_id]))
                cell.source = f"# By {author_names}\n{code}"
            elif is_solution(cell):
                cell.source = self.model_answers[grade_id]
            elif cell.cell_type == "code" and "plt.show()" in cell.source:
                cell.outputs = [new_output("display_data", {"image/png": _render_figure()})]
        return nbformat.v4.writes(notebook).encode()

    def _rename_variables(self, code: str) -> str:
        """Return `code` with random suffixes on its local variables, and no solution markers."""
        nodes = list(ast.walk(ast.parse(code)))
        name_nodes = [node for node in nodes if isinstance(node, ast.Name)]
        local_names = {node.id for node in name_nodes if isinstance(node.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.arg):
                local_names.discard(node.arg)
            elif isinstance(node, ast.Global | ast.Nonlocal):
                local_names.difference_update(node.names)
        suffixes = {name: self.rng.choice(VARIABLE_SUFFIXES) for name in sorted(local_names)}
        lines = code.encode().split(b"\n")  # ast counts columns in bytes
        for node in sorted(name_nodes, key=lambda node: -node.col_offset):
            line, end = lines[node.lineno - 1], node.end_col_offset
            lines[node.lineno - 1] = line[:end] + suffixes.get(node.id, b"") + line[end:]
        return re.sub(r"(?m)^ *# (BEGIN|END) SOLUTION.*\n?", "", b"\n".join(lines).decode())


@cache
def _render_figure() -> str:
    """Return a placeholder plot as a base64-encoded PNG."""
    figure, image = Figure((6.4, 3.2)), io.BytesIO()
    axes = figure.subplots(subplot_kw={"title": "Synthetic: a student's own plot would be here"})
    axes.semilogy([0.7**k for k in range(50)])
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def write_synthetic_class(
    course: Course, lab: str, output_directory: Path, size: int, seed: int = 0
) -> None:
    """Write `size` distinct notebooks to `output_directory`. Every third has known mistakes."""
    generator = SubmissionGenerator(course, lab, seed)
    for number in range(1, size + 1):
        overrides = generator.sample_variants(generator.rng.randint(0, 2))
        if number % 3 == 0:
            overrides |= generator.sample_mistakes(generator.rng.randint(1, 2))
        notebook = generator.build_notebook([f"Synthetic {number:04}"], overrides)
        write_files(output_directory, {f"synthetic_{number:04}.ipynb": notebook})


def build_moodle_download(course: Course, lab: str) -> bytes:
    """Return a Moodle zip with a submission to `lab` from each of `PARTICIPANTS`."""
    generator = SubmissionGenerator(course, lab, seed=0)
    correct, variants, partner1, partner2, mistake, mistakes, blank, damaged = PARTICIPANTS
    team_notebook = generator.build_notebook([partner1, partner2], {})
    notebooks = {
        correct: generator.build_notebook([correct], {}),
        variants: generator.build_notebook([variants], generator.sample_variants(9)),
        partner1: team_notebook,
        partner2: team_notebook,
        mistake: generator.build_notebook([mistake], generator.sample_mistakes(1)),
        mistakes: generator.build_notebook([mistakes], generator.sample_mistakes(3)),
        blank: course.get_release_path(lab).read_bytes(),
        damaged: generator.build_notebook([damaged], {})[:1000],
    }
    files = {}
    for name, notebook in notebooks.items():
        filename = "my lab (final).ipynb" if name == mistake else f"{lab}.ipynb"
        files[f"{name}_{PARTICIPANTS[name]}_assignsubmission_file/{filename}"] = notebook
    return build_zip(files)


def build_moodle_worksheet(participants: Mapping[str, int]) -> bytes:
    """Return an empty grading worksheet for `participants` (ids by name) and one absent student."""
    header = ["Identifier", "Full name", "Grade", "Maximum Grade", "Feedback comments"]
    enrolled = {**participants, "Synthetic Absent": 100}
    rows = [[f"Participant {number}", name, "", "100.00", ""] for name, number in enrolled.items()]
    return to_csv([header, *rows])


def run_demo(directory: Path, log_message: Callable[[str], None]) -> str:
    """Create and grade the demo course in `directory`, and return an overview of its output.

    An existing demo is graded again rather than replaced, since it may contain manual grades.
    """
    if not (directory / MARKER_FILENAME).is_file():
        if Course(directory).config_path.exists():
            raise CourseError(f"{directory} is a course, not a demo. Specify a new directory.")
        log_message(f"Making a course in {directory}")
        init_course(directory)
        (directory / MARKER_FILENAME).write_text(MARKER_TEXT, "utf-8")
    course = Course.open(directory)
    log_message("Grading a synthetic class, from a Moodle zip for each lab")
    downloads = course.root / "downloads"
    for lab in course.labs:
        download, worksheet = f"{lab}.zip", f"{lab}-worksheet.csv"
        write_files(downloads, {download: build_moodle_download(course, lab)})
        write_files(downloads, {worksheet: build_moodle_worksheet(PARTICIPANTS)})
        try:
            summary = grade_lab(course, lab, downloads / download)
        except SandboxUnavailableError:  # safe, since only generated code is run
            summary = grade_lab(
                course, lab, downloads / download, students=PARTICIPANTS, sandbox=False
            )
        log_message(summary.splitlines()[0])
        export_grades(course, lab, downloads / worksheet, partial=True)
    return _format_output_overview(course, directory)


def _format_output_overview(course: Course, directory: Path) -> str:
    """Return the demo's closing message, with paths under `directory` as the user typed it."""
    lab = course.labs[0]
    paths = {
        "the class report": course.get_results_directory(lab) / "report.html",
        "a student's feedback": min(course.root.glob(f"feedback/*Slips*/{lab}/{lab}.html")),
        "the marks": course.get_results_directory(lab) / "grades.csv",
        "the sheet for Moodle": course.get_results_directory(lab) / f"{lab}-worksheet-filled.csv",
        "what students are given": course.get_handout_path(lab),
    }
    mark_command = f"optlab mark {lab} --course {quote_shell_argument(directory)}"
    lines = [
        f"\nThe class is synthetic, and each name says what it shows. For {lab}, open",
        *(
            f"  {label:24} {directory / path.relative_to(course.root)}"
            for label, path in paths.items()
        ),
        f"To mark the written answers: {mark_command}",
        "To start a real course: optlab init mycourse",
    ]
    return "\n".join(lines)
