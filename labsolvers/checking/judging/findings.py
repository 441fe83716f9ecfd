"""Turn a diagnosis into findings for the student, the most specific first.

For a hidden suite, no sentence contains case data or text that the answer produced.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..faults import Cause, Fault
from ..mismatch import compare_probes
from ..runs import Failure, Quantity, SourceLine
from ..suite import Suite
from . import evidence
from .diagnosis import CostOverrun, Diagnosis
from .wrong_terms import find_wrong_terms

MAX_QUOTED_CHARACTERS = 200  # for each piece of text that the answer produced


@dataclass(frozen=True)
class Finding:
    """One statement about a wrong answer."""

    name: str  # the mistake's label; "" if the finding identifies none
    sentences: list[str]
    is_vague: bool = False  # True if it names a case or step, but no term or line


def list_findings(diagnosis: Diagnosis) -> list[Finding]:
    """Return the findings in the order in which they are shown; [] for a correct answer."""
    if not diagnosis.mismatches:
        return _drop_none(
            _report_changed_argument(diagnosis), *map(_report_cost_overrun, diagnosis.overruns)
        )
    if diagnosis.fault in (Fault.BLANK, Fault.LEFTOVER_RAISE):
        return _drop_none(_report_general_fault(diagnosis))

    cause_finding = (
        _report_hessian_use(diagnosis)
        or _report_known_mistakes(diagnosis)
        or _report_general_fault(diagnosis)
    )
    probe_finding = _report_first_failed_probe(diagnosis)
    # Two mutations may pass by coincidence, so omit them if a term is already identified.
    max_changes = 1 if probe_finding and not probe_finding.is_vague else 2
    line_finding = _report_wrong_line(diagnosis, max_changes)
    findings = _drop_none(cause_finding, probe_finding, line_finding)
    if any(not finding.is_vague for finding in findings):
        return _drop_none(
            *findings, _report_location(diagnosis), _report_changed_argument(diagnosis)
        )
    return _drop_none(
        *findings,
        _report_numeric_evidence(diagnosis),
        _report_later_failure(diagnosis),
        _report_changed_argument(diagnosis),
    )


def get_mistake_name(findings: list[Finding]) -> str:
    """Return the name of the first specific finding, or else of the first vague one, or ""."""
    named = [finding for finding in findings if finding.name not in ("", Cause.UNKNOWN_ERROR.label)]
    return min(named, key=lambda finding: finding.is_vague).name if named else ""


def _report_changed_argument(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.changed_arguments:
        return None
    sentences = [Fault.CHANGES_ARGUMENT.value.format(" and ".join(diagnosis.changed_arguments))]
    sentences += _omit_if_hidden(diagnosis.suite, _quote_line(diagnosis.observation.mutating_line))
    if not diagnosis.mismatches:
        sentences.append("Its results are right.")
    return Finding(Fault.CHANGES_ARGUMENT.label, sentences)


def _report_cost_overrun(overrun: CostOverrun) -> Finding:
    cost, small, large = overrun
    sentences = [
        f"Your results are right, but not their cost. {cost.hint}",
        f"With {cost.size} {cost.growth} times as large, {cost.measure.value} grows "
        f"{large.amount // small.amount} times. It should grow about {cost.growth} times at most.",
    ]
    if large.line:
        sentences += ["The dearest line is this one.", _quote_line(large.line)]
    return Finding(cost.name, sentences)


def _report_hessian_use(diagnosis: Diagnosis) -> Finding | None:
    """Report a call of `hess`. Only some cases lack it, so all runs are searched."""
    if not diagnosis.forms_hessian:
        return None
    lines = (run.failure.line for run in diagnosis.observation.runs if run.failure)
    line = _omit_if_hidden(diagnosis.suite, _quote_line(next(lines)))
    return Finding(Cause.FORMS_HESSIAN.label, [Cause.FORMS_HESSIAN.value, *line])


def _report_known_mistakes(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.match:
        return None
    first, *others = (diagnosis.suite.mistakes[name].hint for name in diagnosis.match.mistakes)
    hints = [first, *(f"There is a second mistake too. {hint}" for hint in others)]
    return Finding(_join_names(diagnosis.match.mistakes), hints)


def _report_general_fault(diagnosis: Diagnosis) -> Finding | None:
    suite, mismatch, fault = diagnosis.suite, diagnosis.mismatches[0], diagnosis.fault
    failure = mismatch.run.failure if mismatch.actual is None else None
    details = _describe_failure(suite, failure) if failure else []
    is_unexplained = fault in (None, Fault.ERROR, Fault.WRONG_SHAPE) and not diagnosis.is_repaired
    if diagnosis.observation.global_names and is_unexplained:
        names = ", ".join(diagnosis.observation.global_names)[:MAX_QUOTED_CHARACTERS]
        sentence = f"It takes {names} from there, but the check brings its own."
        sentences = [Fault.NOTEBOOK_GLOBALS.value, *_omit_if_hidden(suite, sentence), *details]
        return Finding(Fault.NOTEBOOK_GLOBALS.label, sentences)
    if not fault:
        return None
    if fault is Fault.WRONG_SHAPE and mismatch.actual is not None:
        details = _omit_if_hidden(
            suite, f"Its shape is {mismatch.actual.shape}, and should be {mismatch.expected.shape}."
        )
    cause = failure.cause if failure else None
    return Finding((cause or fault).label, [fault.value, *details])


def _report_first_failed_probe(diagnosis: Diagnosis) -> Finding | None:
    """Report the first probe that fails and, if they can be identified, its wrong terms."""
    suite, runs = diagnosis.suite, diagnosis.observation.probe_runs
    if diagnosis.fault not in (None, Fault.NOT_FINITE) or not runs:
        return None
    comparison = compare_probes(suite, runs)
    if (
        not comparison.mismatches
        or (mismatch := comparison.mismatches[0]).comparable_actual is None
    ):
        return None
    probe = next(probe for probe in suite.probes if probe.call is mismatch.case)
    is_last_result = (
        mismatch.quantity is Quantity.RESULT and mismatch.step + 1 >= mismatch.case.steps
    )
    has_terms = is_last_result and comparison.expected_output is suite.answers[0]
    error = mismatch.comparable_actual - mismatch.expected
    terms = find_wrong_terms(probe, error) if has_terms else []
    if diagnosis.match and not (terms and all(term.is_exact for term in terms)):
        return None  # the known mistake's hint is more informative
    location = f"On tiny problems, it first goes wrong {mismatch.case.title}"
    if not terms:
        return Finding(probe.name, [f"{location}."], is_vague=True)
    clauses = "; ".join(term.clause for term in terms)
    return Finding(_join_names(term.name for term in terms), [f"{location}: {clauses}."])


def _report_wrong_line(diagnosis: Diagnosis, max_changes: int) -> Finding | None:
    """Report the lines that the repair changed, if there are at most `max_changes` changes."""
    repair, comparison = diagnosis.observation.repair, diagnosis.repaired_comparison
    if not repair or len(repair.changes) > max_changes:
        return None
    if not comparison or not comparison.passes_ordinary_cases:
        return None
    subject = "One small change makes" if len(repair.changes) == 1 else "Two small changes make"
    qualifier = ", but for a safeguard or limit" if comparison.mismatches else ""
    sentences = [f"{subject} your results right{qualifier}."]
    for change in repair.changes:
        hint = change.kind.value.format(f"`{_truncate_text(change.snippet)}`")
        sentences += _omit_if_hidden(diagnosis.suite, _quote_line(change.line), hint)
    return Finding(_join_names(change.kind.label for change in repair.changes), sentences)


def _report_location(diagnosis: Diagnosis) -> Finding:
    """Report the location of the first mismatch, which the table and the plot show."""
    suite, mismatch = diagnosis.suite, diagnosis.mismatches[0]
    sentences = [evidence.describe_location(suite, mismatch)]
    if mismatch.case.constructed:
        sentences.append(evidence.describe_passing_cases(suite, diagnosis.comparison))
    return Finding("", sentences)


def _report_numeric_evidence(diagnosis: Diagnosis) -> Finding:
    """Report all that the values show about the first mismatch, when no cause is identified."""
    suite, mismatch, comparison = diagnosis.suite, diagnosis.mismatches[0], diagnosis.comparison
    sentences = [
        evidence.describe_location(suite, mismatch),
        evidence.describe_difference(mismatch),
        evidence.describe_passing_cases(suite, comparison),
    ]
    unused = [name for name in suite.used if name in diagnosis.observation.ignored_arguments]
    if len(unused) in (1, 2):
        sentences.append(f"Changing {' or '.join(unused)} makes no difference to your result.")
        return Finding("ignores_" + "_and_".join(unused), sentences)
    if comparison.passes_ordinary_cases:
        return Finding(re.sub(r"\W+", "_", mismatch.case.title.lower()), sentences)
    return Finding(
        "" if mismatch.quantity is Quantity.RESULT else mismatch.quantity.label, sentences
    )


def _report_later_failure(diagnosis: Diagnosis) -> Finding | None:
    """Report the first failed run, which may come after the first mismatch."""
    for mismatch in diagnosis.mismatches:
        if failure := mismatch.run.failure:
            summary = f"On the case “{mismatch.case.title}” there is more. {failure.fault.value}"
            name = (failure.cause or failure.fault).label
            details = _describe_failure(diagnosis.suite, failure)
            return Finding(name, [summary, *details], is_vague=True)
    return None


def _describe_failure(suite: Suite, failure: Failure) -> list[str]:
    sentences = _omit_if_hidden(suite, _quote_line(failure.line), _truncate_text(failure.detail))
    return [*sentences, failure.cause.value] if failure.cause else sentences


def _omit_if_hidden(suite: Suite, *sentences: str) -> list[str]:
    return [] if suite.hidden else list(sentences)


def _quote_line(line: SourceLine | None) -> str:
    return f"Line {line.number}:  {_truncate_text(line.code)}" if line else ""


def _truncate_text(text: str) -> str:
    return " ".join(text[:MAX_QUOTED_CHARACTERS].split())


def _join_names(names: Iterable[str]) -> str:
    return "+".join(dict.fromkeys(names))


def _drop_none(*findings: Finding | None) -> list[Finding]:
    return [finding for finding in findings if finding]
