"""Explains a failed test, and flags it for manual review if the sandbox may be the cause."""

import re
from dataclasses import replace

from autograder.evaluation.executor import CheckStep, NotebookExecutor, Statement
from autograder.evaluation.exercise_grader import CheckVerdict
from autograder.evaluation.version_errors import VERSION_ERROR_PATTERN, summarize_version_error
from autograder.gradebook.models import AutogradeResult
from autograder.notebook.parsing import join_source_lines
from autograder.sandbox.supervisor import ResourceLimitError, WorkerStoppedError

MAX_LISTED_FAILURES = 5
SANDBOX_LIMIT_PHRASES = (
    "ModuleNotFoundError|ImportError|OSError|PermissionError|FileNotFoundError|MemoryError|URLError"
    "|ConnectionError|EOFError|'await' outside|number of threads must be|can't start new thread"
)
# Lines with an error that may occur only in the sandbox. Imports of `google.colab` and
# `labsolvers.solvers` are excluded, since no hand-out provides them either.
SANDBOX_LIMIT_PATTERN = re.compile(
    r"(?m)^(?!.*(?:'google[.']|labsolvers\.solvers))"
    rf".*(?:{SANDBOX_LIMIT_PHRASES}|File `.*` not found).*"
)
UNDEFINED_NAME_PATTERN = re.compile(r"name '(\w+)' is not defined|Untyped global name '(\w+)'")
# An unfinished exercise raises these, and its test already reports them.
EXPECTED_ERRORS = ("CheckFailed", "NotImplementedError")
NEEDS_REVIEW_MESSAGE = "The grader could not run this as your own machine may have."
HIDDEN_TEST_FAILED = "A hidden test failed"
EARLIER_FAILURE = "Earlier in the notebook,"


def build_stopped_result(error: WorkerStoppedError) -> AutogradeResult:
    text = f"Your code {error}."
    review_reason = text if isinstance(error, ResourceLimitError) else ""
    return AutogradeResult(0.0, text, review_reason=review_reason)


def select_explanation(
    hidden: CheckVerdict, public: CheckVerdict, is_exercise: bool
) -> CheckVerdict:
    """Return the verdict to show for a failed test: `public`, unless it scores above `hidden`."""
    if public.share <= hidden.share:
        return public
    if not is_exercise:
        return replace(hidden, text=describe_hidden_failure(hidden.error))
    if public.share == 1:
        headline = "It passes the notebook's check, but not the same check on other data."
    else:
        headline = "On other data, more is wrong than the notebook's check shows."
    return replace(hidden, text=f"{headline}\n{hidden.text}")


def describe_hidden_failure(error: str) -> str:
    """Return the feedback on a hidden test that raised `error`, built only from fixed phrases.

    It names a cause that may be the grader's limits or versions, which leads to manual review.
    """
    cause = summarize_version_error(error)
    if SANDBOX_LIMIT_PATTERN.search(error) and (match := re.search(SANDBOX_LIMIT_PHRASES, error)):
        cause = cause or match[0]
    return f"{HIDDEN_TEST_FAILED}. Cause: {cause}." if cause else f"{HIDDEN_TEST_FAILED}."


def find_earlier_failures(executor: NotebookExecutor, check: CheckStep) -> dict[str, bool]:
    """Map the message of each failure before `check` to whether the sandbox may be its cause."""
    failures = {}
    for step in executor.steps[: executor.steps.index(check)]:
        if not isinstance(step, Statement):
            continue
        prefix = f"{EARLIER_FAILURE} `{step.first_line}`"
        if stop_error := executor.stopped_steps.get(step):
            failures[f"{prefix} {stop_error}."] = isinstance(stop_error, ResourceLimitError)
        elif (error := executor.errors.get(step)) and not error.startswith(EXPECTED_ERRORS):
            failures[f"{prefix} failed: {error}"] = bool(SANDBOX_LIMIT_PATTERN.search(error))
    return failures


def build_failed_result(
    share: float, explanation: CheckVerdict, earlier_failures: dict[str, bool]
) -> AutogradeResult:
    """Return a result whose text is `explanation` followed by the first `earlier_failures`."""
    review_reasons = SANDBOX_LIMIT_PATTERN.findall(explanation.text)
    review_reasons += [message for message, is_limit in earlier_failures.items() if is_limit]
    messages = list(earlier_failures)
    # `version_review` reads only the result's text, so version errors have a limit of their own.
    version_errors = list(filter(VERSION_ERROR_PATTERN.search, messages[MAX_LISTED_FAILURES:]))
    lines = [explanation.text, *messages[:MAX_LISTED_FAILURES]]
    lines += version_errors[:MAX_LISTED_FAILURES]
    mistake, review_reason = explanation.mistake, ""
    if review_reasons:
        review_reason = review_reasons[0]
        if UNDEFINED_NAME_PATTERN.search(explanation.text):
            # The explanation would blame the student for a name that a limit left undefined.
            mistake, lines = "", lines[1:]
        lines = list(dict.fromkeys([NEEDS_REVIEW_MESSAGE, review_reason, *lines]))
    # join_source_lines replaces lone surrogates, which a worker can send and UTF-8 cannot encode.
    text = join_source_lines("\n".join(lines))
    return AutogradeResult(share, text, mistake, join_source_lines(review_reason))
