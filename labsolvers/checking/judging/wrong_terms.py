"""Identify the wrong terms of a result, by writing its error as a sparse sum of named vectors."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..._types import Vector
from ..suite import NamedTerm, StoredProbe, TermRole

MAX_TERMS = 4  # in one explanation
# Parts with an arbitrary weight in one explanation. More would fit almost any error.
MAX_INEXACT_TERMS = 2
RESIDUAL_TOLERANCE = 1e-7  # relative to the largest entry of the error


class WrongTerm(NamedTuple):
    term: NamedTerm
    name: str
    clause: str
    is_exact: bool  # whether the clause determines the term's weight


def find_wrong_terms(probe: StoredProbe, error: Vector) -> list[WrongTerm]:
    """Return the smallest set of terms of `probe` that explains `error`, or [] if not unique."""
    terms = [term for term in probe.terms if term.value.any()]
    if not terms or _fit_weights(terms, error) is None:
        return []
    for count in range(1, MAX_TERMS + 1):
        if explanations := list(_iter_explanations(probe, terms, error, count)):
            best, *others = sorted(explanations, key=_get_rank_key)
            is_tied = others and _get_rank_key(others[0]) == _get_rank_key(best)
            # A statement about the whole result holds whichever of its parallel parts is wrong.
            return best if not is_tied or best[0].term is probe.terms[0] else []
    return []


def _iter_explanations(
    probe: StoredProbe, terms: list[NamedTerm], error: Vector, count: int
) -> Iterator[list[WrongTerm]]:
    """Yield each subset of `count` terms whose span contains `error`."""
    if count > 1:  # GROUP and SWAP terms overlap the others, so they are only used alone
        terms = [term for term in terms if term.role in (TermRole.PART, TermRole.STRAY)]
    for subset in combinations(terms, count):
        weights = _fit_weights(list(subset), error)
        if weights is None or (subset[0].role is TermRole.SWAP and not _is_close(weights[0], 1)):
            continue
        explanation = [_describe_term(probe, *pair) for pair in zip(subset, weights, strict=True)]
        parts = (wrong for wrong in explanation if wrong.term.role is TermRole.PART)
        if sum(not part.is_exact for part in parts) <= MAX_INEXACT_TERMS:
            yield explanation


def _fit_weights(terms: list[NamedTerm], error: Vector) -> Vector | None:
    """Return the weights with which `terms` sum to `error`, or None if there are none."""
    columns = np.column_stack([term.value.ravel() for term in terms])
    weights: Any = np.linalg.lstsq(columns, error.ravel())[0]
    residual = np.abs(columns @ weights - error.ravel()).max()
    return weights if residual <= RESIDUAL_TOLERANCE * np.abs(error).max() else None


def _get_rank_key(explanation: list[WrongTerm]) -> tuple[int, int]:
    spurious_count = sum(wrong.term.role is TermRole.STRAY for wrong in explanation)
    return sum(not wrong.is_exact for wrong in explanation), spurious_count


def _describe_term(probe: StoredProbe, term: NamedTerm, error_weight: float) -> WrongTerm:
    """Return the description of `term`, whose weight in the error is `error_weight`."""
    if term.role in (TermRole.STRAY, TermRole.SWAP):
        return WrongTerm(term, term.name, term.words, is_exact=term.role is TermRole.SWAP)
    weight = 1 + error_weight
    exact_weights = {0.0: ("missing", "is missing"), -1.0: ("sign", "has the wrong sign")}
    for factor_name, factor in probe.factors.items():
        exact_weights[factor] = "size", f"is {factor_name} times what it should be"
        exact_weights[1 / factor] = "size", f"is 1/{factor_name} times what it should be"
    for value, (suffix, clause) in exact_weights.items():
        if _is_close(weight, value):
            return WrongTerm(term, f"{term.name}_{suffix}", f"{term.words} {clause}", is_exact=True)
    clause = "has the wrong sign and size" if weight < 0 else "has the wrong size"
    return WrongTerm(term, f"{term.name}_size", f"{term.words} {clause}", is_exact=False)


def _is_close(value: float, other: float) -> bool:
    return abs(value - other) <= 1e-6 * (abs(other) or 1)
