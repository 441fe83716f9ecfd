"""`optlab grade`: collects a class's submissions, grades the stale ones, and publishes results."""

import json
import os
from collections.abc import Collection, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from autograder.bundle import Bundle
from autograder.common.files import write_atomically
from autograder.common.formatting import format_count
from autograder.course import Course, CourseError
from autograder.evaluation.evaluator import get_evaluator
from autograder.gradebook.models import GradingOutcome
from autograder.gradebook.submissions import Submission, load_submissions
from autograder.grading.pipeline import GradedNotebook, get_grading_inputs_key, grade_notebook
from autograder.grading.settings import read_limits
from autograder.intake.collect import collect_submissions
from autograder.lab_context import LabContext, open_lab
from autograder.sandbox.supervisor import Limits

PROGRESS_BAR_OPTIONS = {"leave": False, "unit": "notebook", "smoothing": 0.05, "disable": None}


def grade_lab(
    course: Course,
    lab: str,
    source: Path | None,
    *,
    students: Collection[str] = (),
    force: bool = False,
    sandbox: bool = True,
    jobs: int | None = None,
) -> str:
    """Collect the download `source`, grade `jobs` submissions at a time, and return a summary.

    It grades `students` if given, all submissions with `force`, and otherwise the stale ones.
    """
    jobs = jobs or os.process_cpu_count() or 1
    limits = read_limits(course)
    limits = replace(limits, confined=limits.confined and sandbox)
    with open_lab(course, lab) as context:
        bundle = context.load_bundle()
        get_evaluator(bundle, limits)  # starts the fork server, which preloads during collection
        collected_ids = {s.student for s in collect_submissions(course, lab, source, students)}
        submissions = load_submissions(course, lab)
        if not submissions:
            raise CourseError(
                f"There are no submissions for {lab}. Pass the zip or directory that contains them."
            )
        inputs_key = get_grading_inputs_key(bundle, limits)
        if students:
            pending = [submissions[s] for s in sorted(collected_ids & submissions.keys())]
        elif force:
            pending = list(submissions.values())
        else:
            pending = find_stale_submissions(context, submissions.values(), inputs_key)
        # Only this thread writes, and it commits each student, so an interrupted run can resume.
        with closing(grade_submissions(course, bundle, limits, pending, jobs)) as results:
            progress_bar = tqdm(results, f"Grading {lab}", len(pending), **PROGRESS_BAR_OPTIONS)
            for submission, graded in progress_bar:
                graded.outcome.grading_inputs_key = inputs_key
                save_graded_notebook(context, submission, graded)
        summary = context.publish_results().summary
    if skipped_count := len(submissions) - len(pending):
        summary += f"\n({format_count(skipped_count, 'submission')} did not need grading again.)"
    return summary


def find_stale_submissions(
    context: LabContext, submissions: Iterable[Submission], inputs_key: str
) -> list[Submission]:
    """Return the `submissions` that lack a complete outcome for their digest and `inputs_key`."""
    with context.open_gradebook() as session:
        outcomes = session.repository.get_outcomes()
        nbgrader_rows = session.nbgrader_tables.get_submissions()
        cells = {question.cell for question in session.get_questions()}

    def is_up_to_date(submission: Submission) -> bool:
        student = submission.student
        outcome = outcomes.get(student, GradingOutcome())
        if (outcome.digest, outcome.grading_inputs_key) != (submission.digest, inputs_key):
            return False
        return bool(outcome.rejection_reason) or (
            student in nbgrader_rows
            and outcome.answers.keys() >= cells
            and context.course.get_autograded_path(student, context.lab).is_file()
        )

    return [submission for submission in submissions if not is_up_to_date(submission)]


def grade_submissions(
    course: Course, bundle: Bundle, limits: Limits, submissions: list[Submission], jobs: int
) -> Generator[tuple[Submission, GradedNotebook]]:
    """Yield each of `submissions` with its graded notebook, in order of completion."""
    if not submissions:
        return
    sandbox = get_evaluator(bundle, limits).sandbox

    def grade_submission(submission: Submission) -> tuple[Submission, GradedNotebook]:
        if reason := submission.rejection_reason:
            return submission, GradedNotebook.from_rejection(reason, submission.digest)
        path = course.get_submission_path(submission.student, bundle.lab)
        return submission, grade_notebook(bundle, path, limits)

    with ThreadPoolExecutor(jobs) as pool:  # threads suffice: they wait for worker processes
        futures = (pool.submit(grade_submission, submission) for submission in submissions)
        running = set(islice(futures, 2 * jobs))  # bounds the memory that results occupy
        try:
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                running |= set(islice(futures, len(done)))
                yield from (future.result() for future in done)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            sandbox.close()  # otherwise Ctrl-C would wait for every worker
            raise


def save_graded_notebook(
    context: LabContext, submission: Submission, graded: GradedNotebook
) -> None:
    """Store the outcome and the notebook in one transaction, so markers never see a mismatch."""
    path = context.course.get_autograded_path(submission.student, context.lab)
    with context.open_gradebook() as session:
        session.record_outcome(submission, graded.outcome)
        if graded.notebook:
            write_atomically(path, json.dumps(graded.notebook).encode())
        else:
            path.unlink(missing_ok=True)
