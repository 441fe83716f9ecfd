"""The gradient of Poisson regression."""

from functools import partial

from autograder.exercises import Exercise
from autograder.labs.shared.hints import MISSING_MEAN_HINT, WRONG_MEAN_DIVISOR_HINT
from autograder.labs.shared.poisson import (
    POISSON_RIDGE_HINT,
    RIDGE_FACTOR_HINT,
    RIDGE_IN_MEAN_HINT,
    make_poisson_cases,
    make_poisson_probes,
)

poisson_grad = Exercise(
    "poisson_grad",
    make_poisson_cases,
    1,
    "Gradient and Hessian",
    ladder=partial(make_poisson_probes, order=1),
)
poisson_grad.mistake("no_mean", MISSING_MEAN_HINT, {" / len(b)": ""})
poisson_grad.mistake("mean_over_features", WRONG_MEAN_DIVISOR_HINT, {"len(b)": "len(x)"})
poisson_grad.mistake("no_ridge", POISSON_RIDGE_HINT, {" + lam * x": ""})
poisson_grad.mistake(
    "ridge_factor", RIDGE_FACTOR_HINT, {"lam * x": "2 * lam * x"}, {"lam * x": "lam / 2 * x"}
)
poisson_grad.mistake("ridge_in_mean", RIDGE_IN_MEAN_HINT, {"lam * x": "lam * x / len(b)"})
poisson_grad.mistake(
    "ridge_constant", "Your ridge part is the same at every x. Is its slope?", {"lam * x": "lam"}
)
poisson_grad.mistake(
    "likelihood_sign",
    "If every prediction is too high, which way does your gradient say that x should go?",
    {"np.exp(A @ x) - b": "b - np.exp(A @ x)"},
)
poisson_grad.mistake(
    "wrong_weights",
    "Each row aᵢ is weighted by ℓ′(zᵢ, bᵢ). Work out ℓ′ for this model, term by term.",
    {"np.exp(A @ x) - b": "A @ x - b"},
    {"np.exp(A @ x) - b": "np.exp(A @ x)"},
    {"np.exp(A @ x) - b": "np.exp(A @ x) + b"},
    {"np.exp(A @ x) - b": "np.exp(A @ x - b)"},
    {"np.exp(A @ x) - b": "np.exp(A @ x) - b * (A @ x)"},
)
poisson_grad.variant(
    "loop",
    {"A.T @ (np.exp(A @ x) - b)": "sum((np.exp(a @ x) - k) * a for a, k in zip(A, b))"},
)
