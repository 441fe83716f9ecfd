"""The instructor's settings for the check: the shares of partial credit, and the book's URL."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .serialization import MessageEnum, deserialize

# Written by `optlab release` beside the public cases. No exercise name contains a hyphen.
POLICY_FILENAME = "credit-policy.json"


class Credit(MessageEnum):
    """The category of an answer, which determines its share of the points."""

    FULL = "a right answer"
    COST = "right results at the wrong cost"
    SAFEGUARD = "a method that is right but for a safeguard or limit"
    SLIP = "one slip in a method that is otherwise right"
    NONE = "nothing"


@dataclass(frozen=True)
class Policy:
    """The share of the points for each kind of partial credit, and the URL of the book."""

    cost_share: float = 2 / 3
    safeguard_share: float = 2 / 3
    slip_share: float = 1 / 3
    book_url: str = ""

    @classmethod
    def from_directory(cls, cases_directory: Path) -> Self:
        """Return the policy that is stored in `cases_directory`, or else the default."""
        path = cases_directory / POLICY_FILENAME
        return deserialize(cls, json.loads(path.read_bytes())) if path.is_file() else cls()

    def get_share(self, credit: Credit) -> float:
        return {
            Credit.FULL: 1.0,
            Credit.COST: self.cost_share,
            Credit.SAFEGUARD: self.safeguard_share,
            Credit.SLIP: self.slip_share,
            Credit.NONE: 0.0,
        }[credit]
