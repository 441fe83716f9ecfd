"""Decide which credit an answer earns. Partial credit requires results that the cases verify."""

from ..faults import Fault
from ..policy import Credit
from .diagnosis import Diagnosis


def determine_credit(diagnosis: Diagnosis) -> Credit:
    if diagnosis.changed_arguments:
        return Credit.NONE if diagnosis.mismatches else Credit.SLIP
    if not diagnosis.mismatches:
        return Credit.COST if diagnosis.overruns else Credit.FULL

    has_ordinary_cases = any(not case.constructed for case in diagnosis.suite.cases)
    if has_ordinary_cases and diagnosis.comparison.passes_ordinary_cases:
        if not diagnosis.forms_hessian:
            return Credit.SAFEGUARD
        # It must pass every case that has `hess`. A direct solve is a different method.
        has_only_failures = all(mismatch.run.failure for mismatch in diagnosis.mismatches)
        return Credit.COST if has_only_failures else Credit.NONE

    match = diagnosis.match
    if match and match.matches_all_cases and diagnosis.fault is not Fault.NEVER_MOVES:
        credits = [diagnosis.suite.mistakes[name].credit for name in match.mistakes]
        if set(credits) == {Credit.SAFEGUARD} or credits == [Credit.SLIP]:
            return credits[0]

    return Credit.SLIP if diagnosis.is_fixed_by_one_change else Credit.NONE
