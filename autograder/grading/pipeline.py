"""Grades one notebook: repairs it, runs it in the sandbox, and scores its tests."""

from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from autograder.bundle import Bundle
from autograder.common.files import (
    compute_submission_digest,
    get_rejection_reason,
    load_attached_files,
)
from autograder.evaluation.evaluator import get_evaluator, write_results
from autograder.evaluation.version_review import review_results
from autograder.gradebook.models import GradingOutcome
from autograder.notebook.parsing import SubmissionRejectedError, parse_notebook
from autograder.repair.fingerprints import attach_result
from autograder.repair.rebuild import repair_submission
from autograder.sandbox.supervisor import Limits
from labsolvers.versions import format_versions


@dataclass
class GradedNotebook:
    notebook: NotebookNode | None  # repaired, with each test's result; None if it was rejected
    outcome: GradingOutcome

    @classmethod
    def from_rejection(cls, reason: str, digest: str) -> GradedNotebook:
        return cls(None, GradingOutcome(rejection_reason=reason, digest=digest))


def grade_notebook(bundle: Bundle, path: Path, limits: Limits = Limits()) -> GradedNotebook:  # noqa: B008
    """Grade one notebook, without reading or writing a course.

    Parameters
    ----------
    bundle : Bundle
        The lab's release and cases, from `Bundle.of(course, lab)`.
    path : Path
        The notebook. Its code can read the files in the same directory.
    limits : Limits, optional
        The timeout, the memory limit, and whether to use the sandbox.

    Returns
    -------
    GradedNotebook
        `outcome.answers` has each answer by cell id. If the file cannot be graded, `notebook` is
        `None` and `outcome.rejection_reason` says why.

    Examples
    --------
    >>> graded = grade_notebook(Bundle.of(course, "lab1_gradient"), Path("ada/lab1.ipynb"))
    >>> graded.outcome.answers["check_gd"].result.share
    1.0
    """
    graded = repair_notebook(bundle, path)
    if graded.notebook is None:
        return graded
    # The instructor's files take precedence, because the tests may depend on them.
    files = load_attached_files(path) | bundle.files
    evaluation = get_evaluator(bundle, limits).evaluate_notebook(graded.notebook, files)
    results, outcome = evaluation.results, graded.outcome
    if any(result.share < 1 for result in results.values()):
        results = review_results(results, parse_notebook(path.read_bytes()))
    write_results(graded.notebook, bundle.notebook, results)
    outcome.repairs += evaluation.notes
    outcome.grader_versions = format_versions()
    for test_id, result in results.items():
        outcome.answers[test_id] = attach_result(outcome.answers[test_id], result)
    return graded


def repair_notebook(bundle: Bundle, path: Path) -> GradedNotebook:
    """Return the notebook at `path` aligned with the release, and its answers without results."""
    attached_files = load_attached_files(path)
    if reason := get_rejection_reason(path.lstat().st_size, path.is_symlink(), path.name):
        return GradedNotebook.from_rejection(reason, compute_submission_digest(b"", attached_files))
    data = path.read_bytes()
    digest = compute_submission_digest(data, attached_files)
    try:
        repaired = repair_submission(bundle, data, attached_files)
    except SubmissionRejectedError as error:
        return GradedNotebook.from_rejection(str(error), digest)
    outcome = GradingOutcome(
        authors=repaired.authors, repairs=repaired.repairs, digest=digest, answers=repaired.answers
    )
    return GradedNotebook(repaired.notebook, outcome)


def get_grading_inputs_key(bundle: Bundle, limits: Limits) -> str:
    """Return the key stored with each outcome. A submission is regraded when it changes."""
    return f"{bundle.compute_digest()} {limits}"
