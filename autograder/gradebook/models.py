"""The stored records, from which `scores` derives every score. An alias is a stored key."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

# Placeholder for an answer that optlab has not read. Its grades bind to the next stored answer.
UNBOUND_FINGERPRINT = ""


class AnswerKey(NamedTuple):
    student: str
    cell: str  # the question's cell id


@dataclass(frozen=True)
class AutogradeResult:
    """The result of one test cell."""

    share: float  # fraction of the test's points
    text: str = ""  # feedback for the student
    mistake: str = ""  # the label of the known mistake, if one matched
    # A limitation of the grader that may have caused the failure. It requests manual review.
    review_reason: Annotated[str, Field(alias="doubt")] = ""

    @property
    def headline(self) -> str:
        return self.text.partition("\n")[0]


@dataclass(frozen=True)
class SubmittedAnswer:
    """One student's answer to one question."""

    fingerprint: str  # a manual grade applies only while this hash is unchanged
    # Answers with the same key share a manual grade. Empty if the grade must not be shared.
    group_key: Annotated[str, Field(alias="kin")] = ""
    is_blank: bool = False
    result: AutogradeResult | None = None  # None if the question has no test
    prose: str = ""  # a prefix of a written answer, unmodified


@dataclass
class GradingOutcome:
    """The stored result of grading one notebook."""

    rejection_reason: Annotated[str, Field(alias="refusal")] = ""  # empty if it was graded
    authors: list[str] = field(default_factory=list)  # from the notebook's AUTHORS
    repairs: list[str] = field(default_factory=list)
    digest: str = ""  # of the graded submission
    # The bundle's digest and the limits. A change forces a regrade.
    grading_inputs_key: Annotated[str, Field(alias="basis")] = ""
    answers: dict[str, SubmittedAnswer] = field(default_factory=dict)  # by cell id
    grader_versions: str = ""  # of the kit, Python and the libraries; empty if not recorded


@dataclass(frozen=True)
class RubricItem:
    """One criterion of a question's rubric."""

    id: str
    share: float  # fraction of the question's points; may be 0 or negative
    text: str  # shown to the student


@dataclass(frozen=True)
class ManualGrade:
    """A marker's score and comment for one student's answer. A field that is `None` is unset."""

    student: str
    cell: str
    fingerprint: str
    group_key: Annotated[str, Field(alias="kin")] = ""
    share: float | None = None  # entered directly; if None, it is the sum of `items`
    items: tuple[str, ...] = ()  # ids of the selected rubric items
    extra: float | None = None  # extra credit, in points
    comment: str | None = None
    marker: str = ""
    review: str = ""  # the reason to review this grade; empty if there is none

    @property
    def has_score(self) -> bool:
        return self.share is not None or bool(self.items)
