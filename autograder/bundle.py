"""The inputs needed to grade one lab: its released notebook, cases and files."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from nbformat import NotebookNode, from_dict
from nbgrader.utils import is_grade, is_locked

from autograder.common.files import Files, read_files
from autograder.course import Course, CourseError
from autograder.gradebook.released_cells import get_added_cells, get_locked_sources
from autograder.migrations.cases import migrate_cases
from autograder.notebook.cells import get_exercise_name, get_grade_id, is_test
from autograder.notebook.parsing import read_notebook
from labsolvers.checking.policy import Policy
from labsolvers.checking.serialization import serialize


@dataclass(frozen=True, eq=False)
class Bundle:
    """The inputs of `grade_notebook` for one lab. Create it with `Bundle.of`."""

    lab: str
    notebook: NotebookNode  # as released
    locked_sources: dict[str, str]  # by grade id, with the hidden tests
    public_cases_directory: Path  # also contains the credit policy
    hidden_case_paths: dict[str, Path]  # by test id; ordinary nbgrader tests have none
    private_directory: Path  # unreadable to students' code, except `public_cases_directory`
    files: Files = field(default_factory=dict)  # the instructor's data and images
    other_labs: dict[str, NotebookNode] = field(default_factory=dict)
    added_cells: frozenset[str] = frozenset()  # ids of cells added after the first release

    @classmethod
    def of(cls, course: Course, lab: str) -> Bundle:
        """Load the latest release of a lab.

        Parameters
        ----------
        course : Course
            The course that contains the lab.
        lab : str
            The lab's name, such as ``"lab1_gradient"``.

        Returns
        -------
        Bundle
            The released notebook, with its cases and the instructor's files.

        Raises
        ------
        CourseError
            If `lab` is unknown or unreleased, or an exercise has no cases.

        Examples
        --------
        >>> bundle = Bundle.of(Course.open("course"), "lab1_gradient")
        >>> graded = grade_notebook(bundle, Path("submission.ipynb"))
        """
        migrate_cases(course)
        notebook = read_released_notebook(course, lab)
        locked_sources = get_locked_sources(course, lab)
        case_paths = {f"check_{path.stem}": path for path in course.cases_directory.glob("*.json")}
        test_ids = [get_grade_id(cell) for cell in notebook.cells if is_test(cell)]
        for test_id in test_ids:
            name = get_exercise_name(test_id)
            if test_id not in case_paths and locked_sources[test_id].strip() == f"check({name})":
                raise CourseError(f"{course.cases_directory} has no hidden cases for {name}.")
            if (
                test_id in case_paths
                and not (course.public_cases_directory / f"{name}.json").is_file()
            ):
                raise CourseError(
                    f"{course.public_cases_directory} has no public cases for {name}. "
                    "Run `optlab release`."
                )
        releases = read_released_notebooks(course)
        return cls(
            lab=lab,
            notebook=notebook,
            locked_sources=locked_sources,
            public_cases_directory=course.public_cases_directory,
            hidden_case_paths={
                test_id: case_paths[test_id] for test_id in test_ids if test_id in case_paths
            },
            private_directory=course.root,
            files=read_instructor_files(course, lab),
            other_labs={name: release for name, release in releases.items() if name != lab},
            added_cells=get_added_cells(course, lab),
        )

    def to_files(self) -> Files:
        """Return the bundle, without the public cases, as files for `from_directory`."""
        manifest = {
            "lab": self.lab,
            "notebook": self.notebook,
            "locked": self.locked_sources,
            "cases": {test_id: path.name for test_id, path in self.hidden_case_paths.items()},
            "other_labs": self.other_labs,
            "added": sorted(self.added_cells),
        }
        files = {
            f"cases/{path.name}": path.read_bytes() for path in self.hidden_case_paths.values()
        }
        files |= {f"files/{name}": data for name, data in self.files.items()}
        return files | {"bundle.json": json.dumps(manifest).encode()}

    @classmethod
    def from_directory(
        cls, directory: Path, public_cases_directory: Path, private_directory: Path
    ) -> Bundle:
        """Load the bundle whose `to_files` were written to `directory`."""
        manifest = from_dict(json.loads((directory / "bundle.json").read_bytes()))
        case_paths = {
            test_id: directory / "cases" / name for test_id, name in manifest.cases.items()
        }
        return cls(
            lab=manifest.lab,
            notebook=manifest.notebook,
            locked_sources=manifest.locked,
            public_cases_directory=public_cases_directory,
            hidden_case_paths=case_paths,
            private_directory=private_directory,
            files=read_files(directory / "files"),
            other_labs=dict(manifest.other_labs),
            added_cells=frozenset(manifest.added),
        )

    def compute_digest(self) -> str:
        """Return a hash of the course data that can change a score. Installed code is excluded."""
        policy = Policy.from_directory(self.public_cases_directory)
        digest = hashlib.sha256()
        digest.update(json.dumps([self.notebook, self.locked_sources], sort_keys=True).encode())
        digest.update(json.dumps(serialize(policy)).encode())
        for path in sorted(self.hidden_case_paths.values()):
            digest.update(
                path.read_bytes() + (self.public_cases_directory / path.name).read_bytes()
            )
        for name in sorted(self.files, key=Path):
            digest.update(self.files[name])
        return digest.hexdigest()


def read_released_notebook(course: Course, lab: str) -> NotebookNode:
    course.require_lab(lab)
    if not course.get_release_path(lab).is_file():
        raise CourseError(f"{lab} has not been released. Run `optlab release` first.")
    return read_notebook(course.get_release_path(lab))


def read_released_notebooks(course: Course) -> dict[str, NotebookNode]:
    return {
        lab: read_notebook(course.get_release_path(lab))
        for lab in course.labs
        if course.get_release_path(lab).is_file()
    }


def read_instructor_files(course: Course, lab: str) -> Files:
    """Return the files that the instructor added to the release of `lab`."""
    generated_names = ("labsolvers", "requirements.txt", f"{lab}.ipynb")
    return read_files(course.get_release_path(lab).parent, exclude=generated_names)


def require_released(course: Course, lab: str) -> None:
    """Raise `CourseError` if the points or tests in source/ differ from the release of `lab`."""

    def get_points(notebook: NotebookNode) -> dict[str, float]:
        graded_cells = filter(is_grade, notebook.cells)
        return {get_grade_id(cell): cell.metadata.nbgrader.get("points") for cell in graded_cells}

    release = read_released_notebook(course, lab)
    source = read_notebook(course.get_source_path(lab))
    locked_sources = get_locked_sources(course, lab)
    if get_points(source) != get_points(release) or any(
        cell.source != locked_sources.get(get_grade_id(cell))
        for cell in source.cells
        # nbgrader expands AUTOTEST lines into tests on release.
        if is_locked(cell) and cell.cell_type == "code" and "AUTOTEST" not in cell.source
    ):
        raise CourseError(
            f"source/{lab} has changed since it was released. Run `optlab release` first."
        )
