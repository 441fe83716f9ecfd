"""The JSON that the marking page receives and sends."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from autograder.gradebook.models import RubricItem
from autograder.gradebook.scores import QuestionScore

type FiniteNumber = Annotated[float, Field(strict=True, allow_inf_nan=False)]


@dataclass(frozen=True)
class GradeInput:
    """Score fraction, rubric item ids and comment entered for one answer.

    With neither `share` nor `items`, the answer is unmarked. Offline pages keep this object in
    localStorage, so the names and order of the fields are a stored format. It is a dataclass so
    that the constraints apply to requests only, and not to grades read from the gradebook.
    """

    share: Annotated[FiniteNumber, Field(ge=0)] | None
    items: Annotated[tuple[str, ...], AfterValidator(lambda ids: tuple(sorted(ids)))]
    comment: str

    @classmethod
    def from_entry(cls, entry: QuestionScore) -> Self:
        item_ids = tuple(sorted(item.id for item in entry.items))
        return cls(entry.entered_share if item_ids else entry.manual_share, item_ids, entry.comment)

    def restrict_to(self, rubric: Iterable[RubricItem]) -> Self:
        """Return a copy without the items that `rubric` lacks. An empty sum scores 0."""
        item_ids = tuple(sorted(item.id for item in rubric if item.id in self.items))
        share = 0.0 if self.share is None and self.items and not item_ids else self.share
        return replace(self, share=share, items=item_ids)


class PageModel(BaseModel):
    """Base class whose fields are snake_case in Python and camelCase in JSON.

    Convert with `model_dump` and the `json` module: pydantic's own encoder rejects lone
    surrogates, which a filename that is not valid UTF-8 contains.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class RubricItemView(PageModel):
    id: str
    share: float
    text: str
    html: str


class GroupView(PageModel):
    """The grading state of one group of identical answers."""

    key: str
    student_count: int
    grade: GradeInput
    automatic_share: float | None
    diagnosis: str
    review_notice: str


class QuestionView(PageModel):
    cell_id: str
    title: str
    max_points: float | None
    is_code: bool
    statement_html: str
    model_answer_html: str
    marker_notes_html: str
    rubric: list[RubricItemView]
    groups: list[GroupView]


class LabView(PageModel):
    """Everything on the page except the answers, which are loaded one at a time."""

    lab: str
    questions: list[QuestionView]


class AnswerView(PageModel):
    """The answer of one group, as the student `student_id` submitted it."""

    answer_html: str
    figure_html: str = ""
    student_id: str = ""
    student_names: list[str] = []
    filenames: list[str] = []
    other_grades: list[str] = []  # of identical answers that were graded separately


class OfflineAnswer(PageModel):
    view: AnswerView  # without its figure
    figure_index: int  # into `OfflineData.figures`
    student_ids: list[str]


class OfflineData(PageModel):
    """The data embedded in one marker's offline page."""

    storage_id: str  # part of each localStorage key
    marker: str
    lab_view: LabView
    answers: dict[str, dict[str, OfflineAnswer]]  # by cell id, then by group key
    figures: list[str]  # deduplicated, because most students have the same figures


class GradeChange(PageModel):
    """A request to set the grade of a group, provided that it still equals `previous`."""

    cell_id: str
    group_key: str
    previous: GradeInput
    grade: GradeInput


class RubricItemInput(PageModel):
    id: str
    share: Annotated[FiniteNumber, Field(ge=-1)]
    text: str

    def to_item(self) -> RubricItem:
        return RubricItem(self.id, self.share, self.text)


class RubricChange(PageModel):
    """A request to set the rubric of a question, provided that it still equals `previous`."""

    cell_id: str
    previous: list[RubricItemInput]
    rubric: list[RubricItemInput]


type Change = GradeChange | RubricChange


class SaveResult(PageModel):
    """The outcome of one change. `group` and `rubric` hold stored values for the page to show."""

    error: str = ""
    group: GroupView | None = None
    rubric: list[RubricItemView] | None = None
