"""The Hessian of Poisson regression."""

from functools import partial

from numpy.random import Generator

from autograder.exercises import Case, Exercise, draws
from autograder.labs.shared.hints import MISSING_MEAN_HINT, WRONG_MEAN_DIVISOR_HINT
from autograder.labs.shared.poisson import (
    POISSON_RIDGE_HINT,
    RIDGE_FACTOR_HINT,
    RIDGE_IN_MEAN_HINT,
    make_poisson_cases,
    make_poisson_probes,
)


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which n is proportional to `scale`."""
    problem, x = draws.sample_integer_problem(rng, 16 * scale, 2)
    return Case("", x / 8, problem.A, problem.b, 0.5)


poisson_hess = Exercise(
    "poisson_hess",
    make_poisson_cases,
    1,
    "Gradient and Hessian",
    ladder=partial(make_poisson_probes, order=2),
)
poisson_hess.cost(
    "n_by_n_matrix",
    "It should need no n × n matrix. What does a diagonal matrix do to the rows of A?",
    "n",
    make_cost_case,
)
poisson_hess.mistake("no_mean", MISSING_MEAN_HINT, {" / len(b)": ""})
poisson_hess.mistake("mean_over_features", WRONG_MEAN_DIVISOR_HINT, {"len(b)": "len(x)"})
poisson_hess.mistake("no_ridge", POISSON_RIDGE_HINT, {" + lam * np.eye(len(x))": ""})
poisson_hess.mistake(
    "ridge_factor", RIDGE_FACTOR_HINT, {"lam *": "2 * lam *"}, {"lam *": "lam / 2 *"}
)
poisson_hess.mistake("ridge_in_mean", RIDGE_IN_MEAN_HINT, {"lam *": "lam / len(b) *"})
poisson_hess.mistake(
    "ridge_everywhere",
    "Your ridge term reaches every entry. Does ‖x‖² couple two different coordinates?",
    {" * np.eye(len(x))": ""},
)
poisson_hess.mistake(
    "wrong_weights",
    "Each aᵢaᵢᵀ is weighted once by ℓ″(zᵢ, bᵢ). What is that for this model?",
    {"np.exp(A @ x)": "np.exp(A @ x) - b"},
    {"np.exp(A @ x)": "np.exp(A @ x) ** 2"},
    {"np.exp(A @ x)": "np.exp(A @ x) * b"},
    {"np.exp(A @ x)": "np.exp(A @ x) / (1 + np.exp(A @ x)) ** 2"},
    {"np.exp(A @ x)": "A @ x"},
    {"np.exp(A @ x)": "1"},
)
poisson_hess.variant("einsum", {"(A.T * weights) @ A": 'np.einsum("i,ij,ik->jk", weights, A, A)'})
