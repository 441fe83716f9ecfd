"""Detects which lab a submitted notebook belongs to."""

from collections.abc import Mapping, Set


def detect_lab(
    identifiers: Set[str],
    identifiers_by_lab: Mapping[str, Set[str]],
    expected_lab: str,
    *,
    by_fraction: bool = False,
) -> str:
    """Return the lab that shares the most `identifiers` with a notebook, or "" if none shares any.

    With `by_fraction`, labs are ranked by the fraction of their identifiers that is shared instead
    of the count. `expected_lab` wins a tie, because students paste in answers to earlier labs.
    """
    scores = {
        lab: shared_count / len(lab_identifiers) if by_fraction else shared_count
        for lab, lab_identifiers in identifiers_by_lab.items()
        if (shared_count := len(identifiers & lab_identifiers))
    }
    return max(scores, key=lambda lab: (scores[lab], lab == expected_lab), default="")
