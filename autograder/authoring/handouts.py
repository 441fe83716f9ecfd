"""Builds hand-outs: a student notebook, the library without solvers, and its requirements."""

from importlib import metadata
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from traitlets.config import Config

import labsolvers
from autograder.authoring.generate import CODE_STUB, generate_assignment
from autograder.authoring.sources import write_sources
from autograder.common.files import Files, build_zip, read_files, write_files
from autograder.course import Course
from autograder.labs import LABS
from labsolvers.checking import PUBLIC_CASES

KIT_EXCLUDE_PATTERNS = ("solvers", "__pycache__", "*.pyc", "*.nb[ic]", ".*")


def build_kit(public_cases: Path = PUBLIC_CASES) -> Files:
    """Return the installed library without its solvers, with `public_cases` and requirements."""
    package = read_files(Path(labsolvers.__file__).parent, (*KIT_EXCLUDE_PATTERNS, "public"))
    cases = read_files(public_cases, KIT_EXCLUDE_PATTERNS)
    package |= {f"checking/public/{name}": data for name, data in cases.items()}
    # A wheel has no requirements.txt, but its metadata lists the same lines in the same order.
    all_lines = metadata.requires("optimization-lab") or []
    student_lines = takewhile(lambda line: not line.startswith("nbgrader"), all_lines)
    requirements = {"requirements.txt": "".join(f"{line}\n" for line in student_lines).encode()}
    return {f"labsolvers/{name}": data for name, data in package.items()} | requirements


def build_student_notebooks() -> dict[str, bytes]:
    """Return the student notebook of each shipped lab, by lab name."""
    config = Config({"ClearSolutions": {"code_stub": CODE_STUB}})
    with TemporaryDirectory() as staging_directory:
        staging = Course(Path(staging_directory))
        write_sources(staging.root / "source")
        # Text mode normalises the line endings on Windows.
        return {
            lab: generate_assignment(staging, lab, config).read_text("utf-8").encode()
            for lab in LABS
        }


def write_handouts(
    output_directory: Path | str, notebooks: dict[str, bytes] | None = None
) -> list[Path]:
    """Write `LAB.zip` for each of `notebooks` (default: the shipped labs), and return the paths."""
    kit, notebooks = build_kit(), notebooks or build_student_notebooks()
    archives = {
        f"{lab}.zip": build_zip(kit | {f"{lab}.ipynb": data}) for lab, data in notebooks.items()
    }
    write_files(Path(output_directory), archives)
    return [Path(output_directory, name) for name in archives]
