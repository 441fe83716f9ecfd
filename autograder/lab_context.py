"""`open_lab()`: the entry point of every command that reads or changes a lab."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from autograder.bundle import Bundle, require_released
from autograder.course import Course
from autograder.gradebook.scores import ScoreTable
from autograder.gradebook.sync import GradebookSession, open_gradebook, read_score_table
from autograder.migrations.lab import migrate_lab
from autograder.reports.publish import PublishedResults, publish_results


class LabContext:
    """A migrated lab. It holds no transaction, so that formgrader and markers can keep saving."""

    def __init__(self, course: Course, lab: str) -> None:
        self.course, self.lab = course, lab
        self.needs_write_back = False  # whether formgrader may show outdated scores

    @contextmanager
    def open_gradebook(self) -> Iterator[GradebookSession]:
        """Yield one transaction. Formgrader shows its changes after the next write-back."""
        with open_gradebook(self.course, self.lab) as session:
            yield session
            if session.has_changes:
                self.needs_write_back = True

    @contextmanager
    def edit_manual_grades(self, cells: Collection[str]) -> Iterator[GradebookSession]:
        """Yield one transaction that synchronises only the questions `cells` with formgrader."""
        with open_gradebook(self.course, self.lab) as session:
            for cell in cells:
                session.import_formgrader_edits(cell=cell)
            yield session
            for cell in cells:
                session.write_formgrader_scores(cell)

    def read_score_table(self) -> ScoreTable:
        """Return the current scores, and write them back to formgrader."""
        self.needs_write_back = False
        return read_score_table(self.course, self.lab)

    def publish_results(self) -> PublishedResults:
        """Write the current scores to grades.csv, the feedback, the report and formgrader."""
        self.needs_write_back = False
        return publish_results(self.course, self.lab)

    def load_bundle(self) -> Bundle:
        """Return the released lab. Raise `CourseError` if source/ has unreleased changes."""
        require_released(self.course, self.lab)
        return Bundle.of(self.course, self.lab)


@contextmanager
def open_lab(
    course: Course, lab: str, *, lock: bool = True, student: str = ""
) -> Iterator[LabContext]:
    """Lock `course`, migrate `lab`, import formgrader's edits, yield, and write the scores back.

    Pass `lock=False` if the caller holds the lock, or must work while `optlab grade` does.
    `student` limits the initial import to that student, for callers that run once per submission.
    """
    with course.acquire_lock() if lock else nullcontext():
        migrate_lab(course, lab)
        context = LabContext(course, lab)
        with context.open_gradebook() as session:
            session.import_formgrader_edits(student)
        yield context
        if context.needs_write_back:
            with open_gradebook(course, lab) as session:
                session.import_formgrader_edits()  # or edits made meanwhile would be overwritten
                session.write_formgrader_scores()


@contextmanager
def open_labs(
    course: Course, labs: Iterable[str], *, lock: bool = True
) -> Iterator[dict[str, LabContext]]:
    """Yield the `open_lab` context of each of `labs` by name, under one lock."""
    with course.acquire_lock() if lock else nullcontext(), ExitStack() as stack:
        yield {lab: stack.enter_context(open_lab(course, lab, lock=False)) for lab in labs}
