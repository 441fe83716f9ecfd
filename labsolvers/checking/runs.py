"""The records that `observe_answer` produces and `judge_observation` reads."""

from dataclasses import dataclass, field
from typing import TypeAlias

from .._types import Vector
from .faults import Cause, Fault, MutationKind
from .serialization import FiniteArray, MessageEnum


class Quantity(MessageEnum):
    """A value that an answer returns or passes to a stub. Members are in the order of one step."""

    SEARCH_POINT = "the point that you give the line search"
    SEARCH_DIRECTION = "the direction that you give the line search"
    SEARCH_SLOPE = "the slope that you give the line search"
    SEARCH_FUNCTION = "the value at x of the function that you give the line search"
    RESULT = "result"
    UPDATE_B = "the B that you give the update"
    UPDATE_S = "the s that you give the update"
    UPDATE_Y = "the y that you give the update"


Series: TypeAlias = dict[Quantity, list[FiniteArray]]  # one row for each step


@dataclass(frozen=True)
class SourceLine:
    number: int  # counted from the start of the cell
    code: str


@dataclass(frozen=True)
class Failure:
    """The reason why a call did not produce all its results."""

    fault: Fault
    cause: Cause | None = None  # set if the call raised an exception
    line: SourceLine | None = None
    detail: str = ""


@dataclass(frozen=True)
class Run:
    """The outcome of calling an answer on one case."""

    series: Series
    failure: Failure | None = None
    changed_arguments: list[str] = field(default_factory=list)  # mutated in place
    printed_output: str = ""

    @property
    def results(self) -> list[Vector]:
        return self.series.get(Quantity.RESULT, [])

    @property
    def fault(self) -> Fault | None:
        return self.failure.fault if self.failure else None


@dataclass(frozen=True)
class CodeChange:
    """The kind and location of a mutation that repairs an answer, without the replacement code."""

    kind: MutationKind
    line: SourceLine
    snippet: str


@dataclass(frozen=True)
class Repair:
    """The changes that repair an answer, and the runs of the repaired function."""

    changes: list[CodeChange]
    runs: list[Run]  # one for each case, so that the judge can verify the repair


@dataclass(frozen=True)
class MeasuredCost:
    """The cost of one call, in array elements processed or stored."""

    amount: int
    line: SourceLine | None  # the most expensive line


@dataclass
class Observation:
    """All that is recorded about an answer. Fields other than `runs` are filled only if useful."""

    runs: list[Run]
    probe_runs: list[Run] = field(default_factory=list)
    repair: Repair | None = None
    costs: list[list[MeasuredCost]] = field(default_factory=list)  # [small, large] for each cost
    cross_run_fault: Fault | None = None  # found only by comparing several runs
    mutating_line: SourceLine | None = None  # the line that mutates an argument
    global_names: list[str] = field(default_factory=list)  # notebook variables that it reads
    ignored_arguments: list[str] = field(default_factory=list)  # no effect on the results
