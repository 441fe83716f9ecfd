"""Defines an exercise: its model answer, test cases, known mistakes, variants and costs."""

import linecache
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from autograder.course import CourseError
from autograder.exercises.model_answers import ANSWER_IMPORTS, get_model_answer
from labsolvers.checking.execution.case_execution import run_cases
from labsolvers.checking.execution.observer import CALL_TIMEOUT_SECONDS
from labsolvers.checking.execution.student_code import StudentCode
from labsolvers.checking.policy import Credit
from labsolvers.checking.runs import Run
from labsolvers.checking.suite import BookReference, Measure, NamedTerm, StoredCase

type TextEdit = dict[str, str]  # maps a substring of the model answer to its replacement

CHAPTER_PAGES = (  # the book's page names, in chapter order
    "01-models",
    "02-optimality",
    "03-gradient-descent",
    "04-acceleration",
    "05-coordinate-descent",
    "06-sgd",
    "07-variance-reduction",
    "08-line-search",
    "09-newton",
    "10-quasi-newton",
    "11-subsampled",
    "12-penalty",
    "13-tuning",
    "14-comparison",
    "15-proximal",
    "16-constraints",
    "17-duality",
    "18-non-convex",
)


class Case:
    """The arguments of one call of the student's function.

    Parameters
    ----------
    title : str
        A description. Students see it, so it should not contain an argument's value.
    *arguments
        One value for each parameter of the model answer: a number, string, array, list, tuple or
        dict, an object from `labsolvers`, or your own top-level function or class instance.
    steps : int, optional
        How many iterates to compare. The default is 6, or 3 if the solver takes `epochs`.
    skip : int, optional
        How many iterates to discard before the comparison starts.
    constructed : bool, optional
        Whether the case is designed to test one safeguard or limit.

    Examples
    --------
    >>> case = Case("a negative entry", [-1.0, 2.0], 0.5, constructed=True)
    """

    def __init__(
        self,
        title: str,
        *arguments: Any,
        steps: int = 0,
        skip: int = 0,
        constructed: bool = False,
    ) -> None:
        self.title, self.arguments = title, list(arguments)
        self.steps, self.skip, self.constructed = int(steps), int(skip), bool(constructed)


@dataclass(frozen=True)
class Probe:
    """A minimal case that localises a mistake. Its title completes "It first goes wrong …"."""

    name: str
    case: Case
    terms: Sequence[NamedTerm] = ()  # the last result, followed by its components
    factors: dict[str, float] = field(default_factory=dict)  # likely wrong multipliers of a term


@dataclass(frozen=True)
class CostLimit:
    """The arguments of `Exercise.cost`."""

    hint: str
    size: str
    make_case: Callable[[Generator, int], Case]
    measure: Measure


@dataclass(frozen=True)
class MistakeDefinition:
    """A known mistake, as registered by `Exercise.mistake`."""

    hint: str
    credit: Credit
    book_reference: BookReference | None
    edits: list[TextEdit]  # alternative ways to make the mistake
    source: str  # the model answer after the first edit


@dataclass(frozen=True)
class Variant:
    """A correct alternative to the model answer, as registered by `Exercise.variant`."""

    source: str
    note: str  # shown to the student; "" if the results equal those of the model answer


@dataclass
class Exercise:
    """A function that students implement, with the cases on which it is graded.

    Parameters
    ----------
    name : str
        The name of the function.
    cases : callable
        `cases(rng)` yields each `Case`. It must take all its random numbers from `rng`.
    chapter : int, optional
        The book chapter that feedback refers to. The default is no reference.
    section : str, optional
        The heading of the section in that chapter.
    source : str, optional
        The model answer: a generator of iterates, or a plain function. It may use `np`, `njit`
        and the helpers of `labsolvers`. The default is the reference solver called `name`.
    tolerance : float, optional
        The tolerance for comparing results on the public cases.
    ladder : callable, optional
        `ladder(rng)` yields each `Probe`, simplest first. Probes only localise a mistake.

    Examples
    --------
    >>> def make_cases(rng):
    ...     yield Case("a random vector", rng.normal(size=4), 0.5)
    >>> source = "def shrink(x, weight):\\n    return x / (1 + weight)"
    >>> shrink = Exercise("shrink", make_cases, chapter=15, source=source)
    """

    name: str
    cases: Callable[[Generator], Iterable[Case]]
    chapter: int = 0
    section: str = "The algorithm"
    source: str = ""
    tolerance: float = 1e-8
    ladder: Callable[[Generator], Iterable[Probe]] | None = None
    mistakes: dict[str, MistakeDefinition] = field(default_factory=dict, init=False)
    variants: dict[str, Variant] = field(default_factory=dict, init=False)
    costs: dict[str, CostLimit] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.source = self.source or get_model_answer(self.name)

    def mistake(
        self,
        name: str,
        hint: str,
        edit: TextEdit,
        *others: TextEdit,
        section: str = "",
        credit: Credit = Credit.SLIP,
    ) -> None:
        """Register a known mistake, which the check recognises by its results.

        Parameters
        ----------
        name : str
            The label of the mistake in grades.csv.
        hint : str
            The message for a student who makes it.
        edit : dict of str to str
            Maps text that occurs exactly once in the model answer to its replacement.
        *others : dict of str to str
            Other edits that make the same mistake.
        section : str, optional
            The book section to reread. The default is that of the exercise.
        credit : Credit, optional
            `Credit.SLIP`, `Credit.SAFEGUARD` for an edge case, or `Credit.NONE` for another method.

        Examples
        --------
        >>> shrink.mistake("grows", "Should the result be longer than x?", {"x /": "x *"})
        """
        if credit is Credit.FULL:
            raise CourseError(f"The mistake {name!r} of {self.name} cannot have Credit.FULL.")
        edits = [edit, *others]
        source, *_ = map(self.apply_edit, edits)  # applying every edit validates it
        book_reference = self.get_book_reference(section)
        self.mistakes[name] = MistakeDefinition(hint, credit, book_reference, edits, source)

    def variant(self, name: str, edit: TextEdit, note: str = "") -> None:
        """Register another correct answer, which must pass every case.

        Parameters
        ----------
        name : str
            A name that is unique within the exercise.
        edit : dict of str to str
            Maps text that occurs exactly once in the model answer to its replacement.
        note : str, optional
            A unique message that tells the student which variant they wrote. It is required if
            the results differ from those of the model answer.

        Examples
        --------
        >>> shrink.variant("doubled", {"+ weight": "+ 2 * weight"}, "Your penalty has no 1/2.")
        """
        if name in self.variants:
            raise CourseError(f"{self.name} has two variants called {name!r}. Rename one.")
        if note and any(note == other.note for other in self.variants.values()):
            raise CourseError(
                f"The variant {name!r} of {self.name} repeats the note {note!r}. "
                "Notes must be unique, since they tell students which variant they wrote."
            )
        self.variants[name] = Variant(self.apply_edit(edit), note)

    def cost(
        self,
        name: str,
        hint: str,
        size: str,
        case: Callable[[Generator, int], Case],
        measure: Measure = Measure.WORK,
    ) -> None:
        """Require that the cost of an answer grows at most linearly with `size`.

        Parameters
        ----------
        name : str
            The label in grades.csv of an answer that exceeds the limit.
        hint : str
            The message for a student whose answer exceeds it.
        size : str
            The name of the quantity that grows, such as "d".
        case : callable
            `case(rng, k)` returns a `Case` in which `size` is k times as large.
        measure : Measure, optional
            What is counted: the work of a call, the work per index, or memory.

        Examples
        --------
        >>> def make_cost_case(rng, k):
        ...     return Case("a long vector", rng.normal(size=10 * k), 0.5)
        >>> shrink.cost("builds_matrix", "No d × d matrix is needed.", "d", make_cost_case)
        """
        self.costs[name] = CostLimit(hint, size, case, measure)

    def get_book_reference(self, section: str = "") -> BookReference | None:
        """Return a reference to `section` (default: the exercise's), or None without a chapter."""
        if not self.chapter:
            return None
        page = CHAPTER_PAGES[self.chapter - 1] if self.chapter <= len(CHAPTER_PAGES) else ""
        return BookReference(section or self.section, self.chapter, page)

    def apply_edit(self, edit: TextEdit, source: str = "") -> str:
        """Return `source` (default: the model answer) after `edit`, with new lines indented."""
        source = source or self.source
        for old, new in edit.items():
            if (count := source.count(old)) != 1:
                raise CourseError(
                    f"An edit of {self.name} expects {old!r} once in the model answer, "
                    f"but it occurs {count} times."
                )
            line_start = source.rfind("\n", 0, source.index(old)) + 1
            indent = re.split(r"\S", source[line_start:])[0]
            source = source.replace(old, new.replace("\n", "\n" + indent))
        return source

    def compile_function(self, source: str, *, compiled: bool = False) -> Callable[..., Any]:
        """Execute the answer cell `source`, and return the function that it defines.

        `njit` is a no-op unless `compiled` is set, which is faster on small cases.
        """
        namespace: dict[str, Any] = {}
        exec(ANSWER_IMPORTS, namespace)
        if not compiled:
            namespace["njit"] = lambda function=None, **_: function or (lambda function: function)
        # The check reads a function's source from linecache, where IPython stores its cells.
        filename = f"<answer {hash(source)}>"
        linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
        exec(compile(source, filename, "exec"), namespace)
        if self.name not in namespace:
            raise ValueError(f"its source defines no function called {self.name}")
        return namespace[self.name]

    def run_source(self, source: str, cases: list[StoredCase]) -> list[Run]:
        """Return the run of the answer cell `source` on each of `cases`."""
        function = self.compile_function(source)
        return run_cases(function, StudentCode(function), cases, CALL_TIMEOUT_SECONDS)
