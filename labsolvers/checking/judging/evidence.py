"""Describe a mismatch using only the expected and actual values."""

import numpy as np

from ..mismatch import ABSOLUTE_TOLERANCE, Mismatch, OutputComparison, is_close
from ..runs import Quantity
from ..suite import Suite


def describe_location(suite: Suite, mismatch: Mismatch) -> str:
    """Return a sentence that names the case and the step of `mismatch`."""
    title, step = mismatch.case.title, mismatch.case.skip + mismatch.step + 1
    if mismatch.actual is None:
        step_clause = f", in {suite.unit} {step}" if mismatch.step else ""
        return f"That was on the case “{title}”{step_clause}."
    if not mismatch.case.steps:
        return f"The result is not the expected one on the case “{title}”."
    subject = "x" if mismatch.quantity is Quantity.RESULT else mismatch.quantity.value
    if mismatch.case.skip:
        return f"On the case “{title}”, {subject} differs in {suite.unit} {step}."
    location = f"On the case “{title}”, {subject} first differs in {suite.unit} {step}."
    if mismatch.step == 0:
        return location
    correct_steps = (
        f"{suite.unit} is" if mismatch.step == 1 else f"{mismatch.step} {suite.unit}s are"
    )
    return (
        f"{location} The first {correct_steps} right, so look at what each one leaves for the next."
    )


def describe_passing_cases(suite: Suite, comparison: OutputComparison) -> str:
    """Return a sentence that names up to three passing cases, or "" if none passes."""
    failed_titles = {mismatch.case.title for mismatch in comparison.mismatches}
    titles = dict.fromkeys(case.title for case in suite.cases)
    passed_titles = [f"“{title}”" for title in titles if title not in failed_titles]
    suffix = " and more" if len(passed_titles) > 3 else ""
    return f"It is right on {', '.join(passed_titles[:3])}{suffix}." if passed_titles else ""


def describe_difference(mismatch: Mismatch) -> str:
    """Return a sentence on a simple relation between the actual and expected values, or ""."""
    expected, actual, start = mismatch.expected, mismatch.comparable_actual, mismatch.case.start
    if actual is None:
        return ""
    noun = "result" if mismatch.quantity is Quantity.RESULT else "value"
    if mismatch.quantity is Quantity.RESULT and start is not None and start.shape == actual.shape:
        previous = (
            mismatch.expected_series[Quantity.RESULT][mismatch.step - 1] if mismatch.step else start
        )
        noun, expected, actual = "move", expected - previous, actual - previous
    scale = np.abs(expected).max()
    if scale <= ABSOLUTE_TOLERANCE:
        return ""
    if not actual.any():
        return f"Your {noun} is zero."
    is_wrong = np.abs(actual - expected) > 1e-6 * scale
    if not is_wrong.any():
        return "The difference is tiny. Is there a rounded constant, a float32, or an added ε?"
    ratio = float(np.vdot(actual, expected) / np.vdot(expected, expected))
    if is_close(actual, ratio * expected, 1e-6 * scale * abs(ratio)):
        return f"Your {noun} {_describe_ratio(ratio)}."
    if is_wrong.ndim == 2 and is_wrong.sum() == is_wrong.trace():
        return "Only the diagonal is wrong."
    if np.array_equal(expected.round(9), expected.T.round(9)) and not np.allclose(actual, actual.T):
        return "Your matrix is not symmetric."
    if not actual[is_wrong].any():
        return f"Some entries of your {noun} are zero. Does each loop reach them all?"
    return "" if is_wrong.all() else "Some entries are right, and others are not."


def _describe_ratio(ratio: float) -> str:
    for value, description in {-1: "minus", 0.5: "half", 2: "twice"}.items():
        if abs(ratio / value - 1) < 1e-6:
            return f"is {description} the expected one"
    if ratio < 0:
        return "has the wrong sign, and the wrong size"
    return f"is the expected one scaled {'up' if ratio > 1 else 'down'}"
