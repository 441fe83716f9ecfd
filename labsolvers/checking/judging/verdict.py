"""Validate an observation, and return the verdict: its credit and its message."""

import re
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..policy import Credit, Policy
from ..runs import Observation
from ..serialization import deserialize
from ..suite import BookReference, Suite
from .credit import determine_credit
from .diagnosis import Diagnosis
from .findings import get_mistake_name, list_findings

FRACTION_NAMES = {1 / 3: "a third", 1 / 2: "half", 2 / 3: "two thirds", 1.0: "all"}


@dataclass(frozen=True)
class Verdict:
    """The result of a check.

    `text` contains no expected value and, for a hidden suite, no text that the answer produced.
    """

    credit: Credit
    share: float  # of the exercise's points
    sentences: list[str]
    mistake: str = ""  # the label of the mistake; two labels are joined by +
    variant: str = ""  # the note of the accepted variant that the answer matches
    book_reference: str = ""

    @property
    def passed(self) -> bool:
        return self.credit is Credit.FULL

    @property
    def summary(self) -> str:
        return self.sentences[0]

    @property
    def credit_sentence(self) -> str:
        if not self.share:
            return "As it stands, it earns no points."
        fraction = FRACTION_NAMES.get(self.share, f"{self.share:.0%}")
        return f"As it stands, it earns {fraction} of the points, for {self.credit.value}."

    @property
    def text(self) -> str:
        if self.passed:
            return f"{self.summary} {self.variant}".strip()
        return "\n".join(filter(None, [*self.sentences, self.credit_sentence, self.book_reference]))


def judge_observation(suite: Suite, data: Any) -> Verdict:
    """Return the verdict on `data`, the untrusted output of `observe_answer`."""
    try:
        observation = read_observation(suite, data)
    except ValueError:
        return Verdict(Credit.NONE, 0.0, ["The results of your code could not be read."])
    with np.errstate(all="ignore"):
        diagnosis = Diagnosis(suite, observation)
        findings, credit = list_findings(diagnosis), determine_credit(diagnosis)
    if credit is Credit.FULL:
        note = diagnosis.comparison.expected_output.note
        return Verdict(credit, 1.0, [f"{suite.name} is right on every case."], variant=note)
    return Verdict(
        credit,
        suite.policy.get_share(credit),
        [sentence for finding in findings for sentence in finding.sentences if sentence],
        get_mistake_name(findings),
        book_reference=_format_book_reference(diagnosis.book_reference, suite.policy),
    )


def read_observation(suite: Suite, data: Any) -> Observation:
    """Return `data` as an `Observation`. Raise ValueError if it does not match `suite`."""
    observation = deserialize(Observation, data)
    _validate_length("runs", observation.runs, len(suite.cases))
    _validate_length("probe_runs", observation.probe_runs, 0, len(suite.probes))
    if repair := observation.repair:
        _validate_length("repair.runs", repair.runs, len(suite.cases))
        _validate_length("repair.changes", repair.changes, 1, 2)
    for index, measurements in enumerate(observation.costs):
        _validate_length(f"costs[{index}]", measurements, 0, 2)
    return observation


def _validate_length(name: str, items: Sized, *valid_lengths: int) -> None:
    if len(items) not in valid_lengths:
        expected = " or ".join(map(str, valid_lengths))
        raise ValueError(f"{name} must have length {expected}, got {len(items)}")


def _format_book_reference(reference: BookReference | None, policy: Policy) -> str:
    if not reference:
        return ""
    instruction = f"Reread “{reference.section}” in chapter {reference.chapter}"
    if policy.book_url:
        # The anchor that Sphinx generates for the heading.
        anchor = re.sub(r"[^a-z0-9]+", "-", reference.section.lower().replace("–", ""))
        page = f"{reference.page}.html#{anchor}" if reference.page else ""
        return f"{instruction} of the book: {policy.book_url.rstrip('/')}/{page}"
    source = f"book/{reference.page}.md" if reference.page else "book/"
    return f"{instruction} of the book, which is {source} in the Optimization Lab repository."
