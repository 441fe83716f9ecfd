"""Writes the zip that Gradescope builds its container from."""

import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from autograder.authoring.handouts import build_kit
from autograder.common.files import build_zip, read_files, write_atomically
from autograder.common.formatting import format_count, format_number
from autograder.course import Course
from autograder.grading.settings import read_limits
from autograder.lab_context import open_lab
from autograder.notebook.questions import list_questions

SCRIPTS = ("setup.sh", "run_autograder")
SOLUTION_PACKAGES = ("labs", "exercises")


def write_package(course: Course, lab: str) -> str:
    """Write `gradescope/LAB.zip` in `course`, and return the upload instructions."""
    with open_lab(course, lab, lock=False) as context:
        bundle = context.load_bundle()
    script_directory = Path(__file__).parent
    files_by_directory = {
        "autograder": read_files(script_directory.parent, (*SOLUTION_PACKAGES, "__pycache__")),
        "kit": build_kit(bundle.public_cases_directory),
        "bundle": bundle.to_files(),
    }
    files = {
        f"{directory}/{name}": data
        for directory, contents in files_by_directory.items()
        for name, data in contents.items()
    }
    # read_text normalises the CRLF line endings of a Windows checkout.
    files |= {name: (script_directory / name).read_text("utf-8").encode() for name in SCRIPTS}
    files["requirements.txt"] = "\n".join(list_requirements()).encode()
    files["python-version"] = f"{sys.version_info.major}.{sys.version_info.minor}".encode()
    files["seconds"] = str(read_limits(course).seconds).encode()
    path = course.root / "gradescope" / f"{lab}.zip"
    write_atomically(path, build_zip(files, executable=SCRIPTS))

    questions = [question for question in list_questions(bundle.notebook.cells) if question.points]
    autograded_points = sum(question.points or 0 for question in questions if question.is_test)
    lines = [
        f"Upload this as the autograder of a programming assignment: {path}",
        "It holds the hidden cases. "
        f"Set the autograder's points to {format_number(autograded_points)}.",
    ]
    if outline := ", ".join(
        f"{question.title} ({format_count(question.points or 0, 'point')})"
        for question in questions
        if not question.is_test
    ):
        lines.append(f"Enable manual grading, and add to the outline: {outline}.")
    return "\n".join(lines)


def list_requirements() -> list[str]:
    """Return the requirements, pinned to the installed versions to reproduce local verdicts."""
    lines = []
    for requirement in map(Requirement, metadata.requires("optimization-lab") or []):
        if "extra" not in str(requirement.marker):
            lines.append(str(requirement))
            with suppress(metadata.PackageNotFoundError):  # it is for another platform
                lines.append(f"{requirement.name}=={metadata.version(requirement.name)}")
    return list(dict.fromkeys(lines))
