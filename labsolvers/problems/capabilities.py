"""Test which optional protocols a problem or a term implements.

`isinstance` with a runtime protocol would give wrong results here. It neither evaluates properties,
which raise `AttributeError` for an unsupported capability, nor follows a proxy's `__getattr__`.
"""

from typing import TypeIs

from .._types import BoundedSet, Curved, FiniteSum, HasDimension, Problem, Term
from ..kernels import Data


def has_gradient(problem: object) -> TypeIs[Problem]:
    return hasattr(problem, "grad")


def is_smooth_problem(problem: object) -> TypeIs[Problem]:
    return hasattr(problem, "loss") and has_gradient(problem)


def has_hessian(problem: object) -> TypeIs[Curved]:
    return hasattr(problem, "hess")


def has_hvp(problem: object) -> TypeIs[Curved]:
    return hasattr(problem, "hvp")


def has_subset(problem: object) -> TypeIs[FiniteSum]:
    return hasattr(problem, "subset")


def has_dimension(problem: object) -> TypeIs[HasDimension]:
    return hasattr(problem, "d")


def has_kernel_data(problem: object) -> bool:
    """Return whether compiled solvers can use `problem.data`."""
    return isinstance(getattr(problem, "data", None), Data)


def is_term(term: object) -> TypeIs[Term]:
    return not isinstance(term, type) and hasattr(term, "value") and hasattr(term, "prox")


def is_bounded_set(term: object) -> TypeIs[BoundedSet]:
    return hasattr(term, "linear_minimiser")


def get_sample_count[T](problem: object, default: T) -> int | T:
    """Return `problem.n`, or `default` if there is none."""
    return getattr(problem, "n", default)


def get_dimension(problem: object, default: int) -> int:
    """Return `problem.d`, or `default` if there is none."""
    return getattr(problem, "d", default)
