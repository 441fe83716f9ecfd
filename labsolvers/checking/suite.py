"""The stored test suite of an exercise: its cases, expected outputs and known mistakes.

Field names, or their aliases, are the keys of the JSON file.
"""

import json
import os
from dataclasses import dataclass, field, replace
from enum import auto
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from .._types import Vector
from .policy import Credit, Policy
from .runs import Series
from .serialization import FiniteArray, MessageEnum, deserialize, serialize

FORMAT_VERSION = 2
PUBLIC_CASES = Path(__file__).parent / "public"


@dataclass(frozen=True)
class StoredCase:
    """The inputs of one call of an answer."""

    title: str
    arguments: dict[str, Any]  # by parameter name, encoded for `decode_argument`
    steps: int  # the number of iterates compared; 0 for a plain function
    skip: int  # the number of iterates discarded before those
    constructed: bool  # whether it tests one safeguard or limit; otherwise it is "ordinary"

    @property
    def start(self) -> Vector | None:
        """The x0 of a solver's case, otherwise None."""
        match self.arguments:
            case {"x0": {"array": entries}} if self.steps:
                return np.array(entries)
        return None

    def is_start(self, x: Vector) -> bool:
        return self.start is not None and np.array_equal(x, self.start)


class TermRole(MessageEnum):
    """How a `NamedTerm` relates to the expected result."""

    PART = auto()  # a summand of the expected result
    GROUP = auto()  # a sum of several parts
    STRAY = auto()  # a spurious term: wrong results often contain a multiple of it
    SWAP = auto()  # a substitution: the exact error that one misreading causes


@dataclass(frozen=True)
class NamedTerm:
    """A basis vector for decomposing the error of a result."""

    name: str
    words: str  # a noun phrase for the message; a whole clause for STRAY and SWAP
    value: FiniteArray
    role: TermRole = TermRole.PART


@dataclass(frozen=True)
class StoredProbe:
    """A minimal case that tests one more feature than the previous probe. It affects no score."""

    name: str
    call: StoredCase  # its title locates the fault, if this is the first probe to fail
    terms: list[NamedTerm]  # the terms of its last result; the first is the whole result
    factors: dict[str, float]  # common wrong factors of a term, by name


@dataclass(frozen=True)
class ExpectedOutput:
    """The output of the reference solution or of an accepted variant."""

    note: str  # shown to a student who wrote this variant; "" for the reference
    cases: list[Series]
    probe_results: Annotated[list[Series], Field(alias="rungs")]


@dataclass(frozen=True)
class BookReference:
    section: str
    chapter: int
    page: str  # the file name without its suffix


@dataclass(frozen=True)
class KnownMistake:
    hint: str
    credit: Credit
    reading: BookReference | None


@dataclass(frozen=True)
class Fingerprint:
    """Digests of the results of one known mistake, or of a pair of mistakes."""

    mistakes: list[str]
    everywhere: float  # the digest of all cases
    ordinary: float  # the digest without the constructed cases
    unstable_cases: list[int] = field(default_factory=list)  # omitted: rounding decides them


class Measure(MessageEnum):
    """What a `Cost` counts."""

    WORK = "the work of a call"
    WORK_PER_INDEX = "the work for one index"
    MEMORY = "what it holds from step to step"


@dataclass(frozen=True)
class Cost:
    """The requirement that `measure` grows at most linearly with `size`."""

    name: str
    hint: str
    measure: Measure
    size: str  # the name of the size, such as "d"
    growth: int  # the ratio of the large size to the small one
    calls: list[StoredCase]  # [small, large]


@dataclass(frozen=True)
class Suite:
    """The public or the hidden cases of one exercise, with all that is needed to judge them."""

    name: str
    hidden: bool
    cases: list[StoredCase]
    tolerance: float
    reading: BookReference | None
    answers: list[ExpectedOutput] = field(default_factory=list)  # the reference is first
    mistakes: dict[str, KnownMistake] = field(default_factory=dict)
    fingerprints: list[Fingerprint] = field(default_factory=list)
    used: list[str] = field(default_factory=list)  # the arguments that affect the first case
    probes: Annotated[list[StoredProbe], Field(alias="ladder")] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)  # set by `load_suite`; not in the suite's file

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """The JSON data for `observe_answer`. For a hidden suite it has no expected values."""
        if self.hidden:
            return serialize(Suite(self.name, True, self.cases, self.tolerance, None))
        # The terms are large, and only the judge needs them.
        return serialize(replace(self, probes=[replace(probe, terms=[]) for probe in self.probes]))

    @property
    def unit(self) -> str:
        """The word for one iterate in messages."""
        return "epoch" if "epochs" in self.cases[0].arguments else "step"

    def to_json(self) -> dict[str, Any]:
        stored = {"version": FORMAT_VERSION, **serialize(self)}
        del stored["policy"]
        return stored


def find_cases_directory() -> Path:
    """Return the directory of the cases that a notebook is checked on."""
    if configured := os.environ.get("LABSOLVERS_CASES"):
        return Path(configured)
    # A notebook in COURSE/source/LAB uses the installed library with the cases of that course.
    course_cases = Path("..", "..", "cases", "public")
    is_installed = (PUBLIC_CASES.parents[1] / "solvers").is_dir()
    return course_cases if is_installed and course_cases.is_dir() else PUBLIC_CASES


def list_exercises(cases_directory: Path) -> list[str]:
    """Return the names of the exercises that have cases in `cases_directory`."""
    return sorted(path.stem for path in cases_directory.glob("*.json") if path.stem.isidentifier())


def load_suite(cases_directory: Path | str, name: str) -> Suite:
    """Return the suite of the exercise `name`, with the policy of `cases_directory`."""
    path = Path(cases_directory) / f"{name}.json"
    if not path.is_file():
        exercise_names = ", ".join(list_exercises(path.parent)) or "none"
        raise ValueError(
            f"There is no exercise called {name!r}. The exercises are: {exercise_names}."
        )
    stored = json.loads(path.read_bytes())
    if (version := stored.pop("version")) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this labsolvers reads format {FORMAT_VERSION}."
        )
    return replace(deserialize(Suite, stored), policy=Policy.from_directory(path.parent))
