"""Sends a test to manual review if the student's versions may explain why it lost points."""

import re
import sys
from dataclasses import replace

from nbformat import NotebookNode

from autograder.evaluation.check_runner import VISIBLE_TEST_FAILED
from autograder.evaluation.failures import EARLIER_FAILURE, HIDDEN_TEST_FAILED
from autograder.evaluation.saved_output import SavedOutput, read_saved_output
from autograder.evaluation.version_errors import REMOVED_FEATURE_ERRORS, UNKNOWN_NAME_ERRORS
from autograder.gradebook.models import AutogradeResult
from autograder.notebook.cells import get_exercise_name
from autograder.notebook.statements import parse_code_cell
from labsolvers.checking.execution.errors import SCALAR_EXPECTED
from labsolvers.versions import format_versions

SHARE_ROUNDING = 0.006  # a check shows whole percentages
REVIEW_HEADLINE = "A person will mark this, since it may give another result on your machine."


def review_results(
    results: dict[str, AutogradeResult], notebook: NotebookNode
) -> dict[str, AutogradeResult]:
    """Return `results`, with a review reason where the submitted `notebook` justifies one."""
    saved = read_saved_output(notebook)
    return {
        test_id: _review_result(test_id, result, notebook, saved) if result.share < 1 else result
        for test_id, result in results.items()
    }


def _review_result(
    test_id: str, result: AutogradeResult, notebook: NotebookNode, saved: SavedOutput
) -> AutogradeResult:
    saved_share = saved.shares.get(get_exercise_name(test_id))
    if result.text.startswith(VISIBLE_TEST_FAILED) and test_id in saved.error_free_cells:
        saved_share = 1.0
    result_lines = result.text.splitlines()
    lines = all_lines = result_lines + _list_syntax_errors(notebook)
    if saved_share is not None:
        # The student's check ran after the other cells, so their errors alone justify no review.
        lines = [line for line in result_lines if not line.startswith(EARLIER_FAILURE)]

    if error := _find_version_error(lines, saved):
        # The rest of the diagnosis would blame the student for a mistake that they did not make.
        source_lines = [line for line in lines if re.match(r"Line \d+: ", line)][:1]
        reason, details = error, [*source_lines, error]
    elif saved_share is not None and saved_share > result.share + SHARE_ROUNDING:
        reason = (
            f"The saved output shows {saved_share:.0%} of the points, "
            f"and the grader's run gives {result.share:.0%}."
        )
        cause = _find_version_error(all_lines, saved)
        causes = [cause] if cause and cause != result.review_reason else []
        details = [reason, *causes, "The grader's run said:", result.text]
        reason = " ".join([reason, *causes, result.review_reason]).strip()
    else:
        return result
    versions = (
        f"The notebook was run with: {saved.versions or 'versions not recorded'}. "
        f"The grader has: {format_versions()}."
    )
    text = "\n".join([REVIEW_HEADLINE, *details, versions])
    return replace(result, text=text, mistake="", review_reason=f"{reason.rstrip('.')}. {versions}")


def _list_syntax_errors(notebook: NotebookNode) -> list[str]:
    errors = (
        parse_code_cell(cell.source).error for cell in notebook.cells if cell.cell_type == "code"
    )
    return [error.partition("\n")[0] for error in errors if error]


def _find_version_error(lines: list[str], saved: SavedOutput) -> str:
    """Return the first of `lines` with an error that other versions may not raise, or ""."""
    if saved.versions == format_versions():
        return ""
    patterns = [REMOVED_FEATURE_ERRORS]
    if "NumPy" in saved.versions:
        patterns.append(UNKNOWN_NAME_ERRORS)
    if saved.python_version > sys.version_info[:2]:
        patterns.append("SyntaxError")
    is_ordinary_test = any(
        line.startswith((VISIBLE_TEST_FAILED, HIDDEN_TEST_FAILED)) for line in lines
    )
    for line in lines:
        # Only the check can tell whether the array had size 1.
        is_outside_check = is_ordinary_test or line.startswith(EARLIER_FAILURE)
        pattern = "|".join([*patterns, SCALAR_EXPECTED] if is_outside_check else patterns)
        if (match := re.search(pattern, line)) and match[0] not in saved.text:
            return line
    return ""
