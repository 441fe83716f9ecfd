"""The base class of the built-in problems, and an adapter for user-defined problems."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, ClassVar, NoReturn, Self, TypeAlias, cast, overload

import numpy as np

from .._types import Curved, Indices, Matrix, Problem, Vector
from .capabilities import has_dimension, is_smooth_problem
from .convergence import ConvergenceCriterion, GradientCriterion

# Members that are wrong for a subclass with another loss, and become unsupported there.
# `L` is kept: it only sets the default step size, and a bad step size shows in the trace.
LOSS_SPECIFIC_MEMBERS = ("grad", "hess", "hvp", "slopes", "data", "mu", "optimum")
# Members that revert to `Objective`'s implementation in such a subclass.
GENERIC_MEMBERS = (
    "make_convergence_criterion",
    "get_no_optimum_reason",
    "subgradient",
    "compute_hess_block",
    "compute_gap_bound",
    "solve_directly",
)


class UnsupportedAttributeError(AttributeError):
    """A problem does not support an attribute. The message gives the reason or an alternative."""


def make_unsupported_property(reason: str) -> Any:
    """Return a property that raises `UnsupportedAttributeError(reason)`."""

    def raise_unsupported(problem: object) -> NoReturn:
        raise UnsupportedAttributeError(reason)

    return property(raise_unsupported)


class checked_cached_property[T](cached_property[T]):
    """A cached property that calls `check_data` on every read, so that it is never stale."""

    @overload
    def __get__(self, problem: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, problem: object, owner: type | None = None) -> T: ...
    def __get__(self, problem: object, owner: type | None = None) -> Self | T:
        if problem is not None:
            cast(Objective, problem).check_data()
        return super().__get__(problem, owner)

    def __set__(self, problem: object, value: T) -> None:
        # Only a data descriptor has `__get__` called once the value is cached.
        vars(problem)[str(self.attrname)] = value


class Objective:
    """The base class of the built-in problems. Its defaults suit any smooth function.

    `x` is typed `Any` because some subclasses accept any array-like, and others only an array.
    """

    # The built-in class whose loss this class has, or `Objective` for a user-defined loss.
    builtin_type: ClassVar[type]
    _evaluate: ClassVar[Callable[..., tuple[float, Vector]]]

    def __init_subclass__(cls) -> None:
        """Stop a user's subclass that overrides the loss from inheriting members tied to it."""
        class_and_mixins = takewhile(
            lambda base: base is cls or not issubclass(base, Objective), cls.mro()
        )
        defined_names = {name for base in class_and_mixins for name in vars(base)}
        if "loss_and_grad" in defined_names:
            cls._evaluate = cls.loss_and_grad
        if cls.__module__.startswith(f"{__package__}."):
            cls.builtin_type = vars(cls).get("builtin_type", cls)
        elif defined_names & {"loss", "grad", "loss_and_grad"}:
            cls.builtin_type = Objective
            for name, member in _get_replacement_members(cls, defined_names).items():
                setattr(cls, name, member)

    def loss(self, x: Any) -> float:
        """Return f(x)."""
        return self._evaluate(x)[0]

    def grad(self, x: Any) -> Vector:
        """Return ∇f(x)."""
        return self._evaluate(x)[1]

    def loss_and_grad(self, x: Any) -> tuple[float, Vector]:
        """Return f(x) and ∇f(x). If f(x) is not finite, the gradient is NaN and not evaluated."""
        loss = float(self.loss(x))
        return loss, np.asarray(self.grad(x)) if np.isfinite(loss) else np.full(len(x), np.nan)

    def subgradient(self, x: Any) -> Vector:
        """Return a subgradient at `x`. Where f is smooth, it is the gradient."""
        return self.grad(x)

    def compute_hess_block(self, x: Vector, coordinates: Indices) -> Matrix:
        """Return the rows and columns `coordinates` of the Hessian at `x`."""
        return cast(Curved, self).hess(x)[np.ix_(coordinates, coordinates)]

    @property
    def has_fused_gradient(self) -> bool:
        """Whether the gradient exists everywhere, and is computed together with the loss."""
        return False

    @property
    def unpenalised(self) -> int:
        """The number of leading coordinates that neither the ridge nor a term applies to."""
        return 0

    @property
    def feature_scales(self) -> Vector | float:
        """The divisors that make a gradient independent of the units of the features."""
        return 1.0

    @property
    def can_diverge(self) -> bool:
        """Whether a final loss far above the initial loss indicates divergence."""
        return True

    def compute_gap_bound(self, x: Vector, gradient: Vector) -> float:
        """Return a bound on f(x) − f* from strong convexity, or ∞ if none is known."""
        return np.inf

    def solve_directly(self) -> Vector | None:
        """Return a minimiser if one small linear solve gives it, otherwise None."""
        return None

    def start(self) -> Vector:
        """Return the default x0."""
        if not has_dimension(self):
            raise TypeError("x0 is required, because the problem has no dimension d")
        return np.zeros(self.d)

    def make_convergence_criterion(self, x0: Vector) -> ConvergenceCriterion:
        """Return the convergence criterion for one run from `x0`."""
        return GradientCriterion(self, x0)

    def get_no_optimum_reason(self, x: Vector, gradient: Vector | None = None) -> str | None:
        """Return an explanation if `x` shows that there is no minimiser, otherwise None.

        Passing a small `gradient` at `x` makes the test exact.
        """
        return None

    def check_data(self, all_rows: bool = True) -> None:
        """Raise `ValueError` if the data has been modified. Unless `all_rows`, check a few rows."""


ProblemLike: TypeAlias = Problem | Objective


def _get_replacement_members(cls: type, defined_names: set[str]) -> dict[str, object]:
    """Return the members that replace inherited ones in `cls`, which defines `defined_names`."""
    members: dict[str, object] = {"has_fused_gradient": False}
    if defined_names & {"loss", "loss_and_grad"}:
        reason = f"{cls.__name__} overrides the loss, so the inherited attribute would be wrong"
        members |= {name: make_unsupported_property(reason) for name in LOSS_SPECIFIC_MEMBERS}
        members |= {name: getattr(Objective, name) for name in GENERIC_MEMBERS}
    if "loss_and_grad" in defined_names:
        members |= {"loss": Objective.loss, "grad": Objective.grad}
    else:
        members["loss_and_grad"] = Objective.loss_and_grad
    return {name: member for name, member in members.items() if name not in defined_names}


class ProblemAdapter(Objective):
    """Adapts any object with `loss` and `grad` to `Objective`, and forwards other attributes."""

    builtin_type = Objective

    def __init__(self, problem: object) -> None:
        if not is_smooth_problem(problem):
            raise TypeError(f"problem must have loss(x) and grad(x), got {problem!r:.60}")
        self.original = problem

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def loss(self, x: Vector) -> float:
        return float(self.original.loss(x))

    def grad(self, x: Vector) -> Vector:
        return np.array(self.original.grad(x))  # a copy, since `grad` may reuse its output

    def start(self) -> Vector:
        get_start = getattr(self.original, "start", None)
        return np.array(get_start(), dtype=float) if callable(get_start) else super().start()


def wrap_problem(problem: ProblemLike) -> Objective:
    """Return `problem` if it is an `Objective`, otherwise a `ProblemAdapter` for it."""
    return problem if isinstance(problem, Objective) else ProblemAdapter(problem)


def copy_without_cache[T](original: T, /, **changes: object) -> T:
    """Return a shallow copy without cached properties, with `changes` applied unvalidated."""
    cls: type = type(original)
    copy: T = object.__new__(cls)
    vars(copy).update(vars(original))
    for name in _get_cached_property_names(cls).intersection(vars(copy)):
        del vars(copy)[name]
    vars(copy).update(changes)
    return copy


@cache
def _get_cached_property_names(cls: type) -> set[str]:
    return {name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)}
