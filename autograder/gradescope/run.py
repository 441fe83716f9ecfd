"""Grades the submission in Gradescope's container: `python -m autograder.gradescope.run ROOT`."""

import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from autograder.bundle import Bundle
from autograder.common.files import write_atomically, write_files
from autograder.gradebook.models import AutogradeResult, GradingOutcome
from autograder.grading.pipeline import grade_notebook
from autograder.intake.download import list_download_entries
from autograder.intake.selection import NotebookSelector, read_attached_files
from autograder.intake.submitters import assign_to_submitter
from autograder.notebook.questions import Question, list_questions
from autograder.reports.feedback import redact_paths
from autograder.sandbox.client import SandboxUnavailableError, get_shared_sandbox
from autograder.sandbox.supervisor import Limits
from labsolvers.checking import PUBLIC_CASES

NOBODY_UID = 65534
MEMORY_MB = 400  # the container has 768 MB, and the grader needs the rest
REGRADE_HINT = "Ask your instructor to look at this, with a regrade request."


def select_sandbox_limits(bundle: Bundle, timeout_seconds: float) -> Limits:
    """Return limits that run code as `nobody`, which needs no Landlock, or else as this user."""
    directories = (bundle.public_cases_directory, bundle.private_directory)
    limits = Limits(timeout_seconds, MEMORY_MB)
    if os.geteuid() == 0:
        try:
            nobody_limits = replace(limits, uid=NOBODY_UID)
            get_shared_sandbox(*directories, nobody_limits).require_ready()
            return nobody_limits
        except SandboxUnavailableError as error:
            print(error, file=sys.stderr)
    get_shared_sandbox(*directories, limits).require_ready()
    return limits


def grade_submission(bundle: Bundle, submission_directory: Path, limits: Limits) -> GradingOutcome:
    """Select the notebook in `submission_directory`, and return the outcome of grading it."""
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        uploads = assign_to_submitter(
            list_download_entries(submission_directory, temporary_directory), ""
        )
        releases = bundle.other_labs | {bundle.lab: bundle.notebook}
        selection = NotebookSelector(bundle.lab, releases).select_notebook(uploads)
        if selection.selected is None:
            return GradingOutcome(selection.rejection_reason)
        files, notes = read_attached_files(selection.selected, uploads)
        path = temporary_directory / "work" / "work.ipynb"
        write_files(path.parent, files | {path.name: selection.selected.path.read_bytes()})
        outcome = grade_notebook(bundle, path, limits).outcome
    outcome.repairs[:0] = selection.notes + notes
    return outcome


def build_results(bundle: Bundle, outcome: GradingOutcome, root_directory: Path) -> dict[str, Any]:
    """Return the content of results.json, as plain text so that no student HTML is rendered."""
    if outcome.rejection_reason:
        return {
            "score": 0,
            "output": f"Not graded. {outcome.rejection_reason} Please submit again.",
        }

    def build_test_entry(question: Question, result: AutogradeResult) -> dict[str, Any]:
        text = f"{result.text}\n{REGRADE_HINT}" if result.review_reason else result.text
        return {
            "name": question.title,
            "score": round(result.share * (question.points or 0.0), 4),
            "max_score": question.points,
            "status": "passed" if result.share == 1 else "failed",
            "output": redact_paths(text, root_directory),
            "output_format": "text",
            "visibility": "visible",
            "tags": ["needs a person"] if result.review_reason else [],
        }

    tests = [
        build_test_entry(question, result)
        for question in list_questions(bundle.notebook.cells)
        if (result := outcome.answers[question.cell].result)
    ]
    return {"tests": tests, "output": "\n".join(outcome.repairs), "output_format": "text"}


def main(root_directory: Path, warm_up_only: bool) -> None:
    source_directory = root_directory / "source"
    bundle = Bundle.from_directory(
        source_directory / "bundle", PUBLIC_CASES, private_directory=source_directory
    )
    limits = select_sandbox_limits(bundle, float((source_directory / "seconds").read_text()))
    if not warm_up_only:
        outcome = grade_submission(bundle, root_directory / "submission", limits)
        results = build_results(bundle, outcome, root_directory)
        write_atomically(root_directory / "results" / "results.json", json.dumps(results).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), warm_up_only="--warm-up" in sys.argv)
