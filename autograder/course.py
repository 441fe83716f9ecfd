"""The paths in a course directory, and `CourseError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Lazy, to keep `optlab --help` fast.
lazy from filelock import FileLock, Timeout
lazy from sqlalchemy import URL
lazy from traitlets.config import Config, PyFileConfigLoader


class CourseError(Exception):
    """An error that the instructor can fix. The command line prints it without a traceback."""


@dataclass(frozen=True)
class Course:
    """An nbgrader course directory, extended with cases, hand-outs, records and results."""

    root: Path

    @classmethod
    def open(cls, directory: Path | str) -> Course:
        """Return the course in `directory`, or raise `CourseError` if there is none."""
        course = cls(Path(directory).resolve())
        if not (course.config_path.is_file() and (course.root / "source").is_dir()):
            raise CourseError(
                f"{directory} is not a course directory: expected nbgrader_config.py and source/. "
                "Specify one with --course, or create one with `optlab init COURSE`."
            )
        return course

    @property
    def config_path(self) -> Path:
        return self.root / "nbgrader_config.py"

    def load_config(self) -> Config:
        """Execute nbgrader_config.py, and return its settings."""
        try:
            return PyFileConfigLoader(str(self.config_path)).load_config()
        except Exception as error:  # the file can contain any Python code
            raise CourseError(
                f"{self.config_path} fails: {type(error).__name__}: {error}"
            ) from error

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the course's files, or raise `CourseError`. Manual marking needs no lock."""
        try:
            with FileLock(self.root / ".grading.lock", blocking=False):
                yield
        except Timeout:
            raise CourseError(
                "Another optlab command is already running on this course. Wait for it to finish."
            ) from None

    @property
    def gradebook_path(self) -> Path:
        return self.root / "gradebook.db"

    @property
    def gradebook_url(self) -> str:
        # `URL.create` escapes a ? or % in the path.
        return str(URL.create("sqlite", database=str(self.gradebook_path)))

    @property
    def cases_directory(self) -> Path:
        return self.root / "cases"

    @property
    def public_cases_directory(self) -> Path:
        """The directory of the cases and the credit policy that each hand-out includes."""
        return self.cases_directory / "public"

    @property
    def labs(self) -> list[str]:
        """The sorted names of the labs that have a source notebook."""
        names = (path.name for path in self.root.glob("source/*"))
        return sorted(name for name in names if self.get_source_path(name).is_file())

    def require_lab(self, lab: str) -> None:
        if lab not in self.labs:
            raise CourseError(f"This course has no lab {lab!r}. It has {', '.join(self.labs)}.")

    def get_source_path(self, lab: str) -> Path:
        return self.root / "source" / lab / f"{lab}.ipynb"

    def get_release_path(self, lab: str) -> Path:
        return self.root / "release" / lab / f"{lab}.ipynb"

    def get_handout_path(self, lab: str) -> Path:
        return self.root / "handouts" / f"{lab}.zip"

    def get_submission_path(self, student: str, lab: str) -> Path:
        return self.root / "submitted" / student / lab / f"{lab}.ipynb"

    def get_autograded_path(self, student: str, lab: str) -> Path:
        return self.root / "autograded" / student / lab / f"{lab}.ipynb"

    def get_feedback_path(self, student: str, lab: str) -> Path:
        return self.root / "feedback" / student / lab / f"{lab}.html"

    def get_results_directory(self, lab: str) -> Path:
        return self.root / "results" / lab

    def get_records_directory(self, lab: str) -> Path:
        return self.root / "records" / lab

    def get_versions_directory(self, student: str, lab: str) -> Path:
        """Return the directory of the superseded submissions of `student` for `lab`."""
        return self.get_records_directory(lab) / "versions" / student
