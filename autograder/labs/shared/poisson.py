"""Cases, probes and hints for the gradient (lab 1) and Hessian (lab 3) of Poisson regression."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Probe, draws
from autograder.labs.shared.probes import make_spurious_term, make_term_group
from labsolvers.checking.suite import NamedTerm

POISSON_RIDGE_HINT = "Your result has no part from λ. What is in f besides the loss?"
RIDGE_FACTOR_HINT = "The ridge term is (λ/2)‖x‖². What becomes of the ½ when you differentiate?"
RIDGE_IN_MEAN_HINT = "Your ridge term shrinks as n grows. Should it?"


def make_poisson_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases of count data: with a ridge term, without one, and with d > n."""
    for title, n, d, lam in (
        ("count data", int(rng.integers(9, 15)), 4, draws.sample_uniform(rng, 0.2, 0.4)),
        ("no ridge term", int(rng.integers(6, 9)), 3, 0.0),
        ("more features than samples", 3, 5, draws.sample_uniform(rng, 1.5, 2.5)),
    ):
        counts = rng.permutation(np.arange(n) % 5).astype(float)
        yield Case(
            title,
            draws.sample_vector(rng, d, 0.5),
            draws.sample_design_matrix(rng, n, d),
            counts,
            lam,
        )


def make_poisson_probes(rng: Generator, order: int) -> Iterator[Probe]:
    """Yield the probes of the gradient if `order` is 1, or of the Hessian if it is 2."""
    n, d = 7, 10 if order == 1 else 4
    A = draws.sample_design_matrix(rng, n, d)
    b = rng.permutation(n) + 1.0
    point = draws.sample_vector(rng, d, 0.25)
    for name, title, x, lam in (
        ("loss_part", "with λ = 0, so in the loss's part", point, 0.0),
        ("ridge_part", "once λ is not 0", point, 0.3),
    ):
        rates = np.exp(A @ x)
        if order == 1:
            ridge = lam * x
            parts = [
                NamedTerm("exponential", "the term from exp(aᵢ·x)", A.T @ rates / n),
                NamedTerm("counts", "the term from the counts b", -A.T @ b / n),
            ]
        else:
            ridge = lam * np.eye(d)
            parts = [NamedTerm("exponential", "the term from exp(aᵢ·x)", (A.T * rates) @ A / n)]
        loss = np.sum([part.value for part in parts], axis=0)
        terms = [
            make_term_group("result", "the whole result", loss + ridge),
            *parts,
            NamedTerm("ridge", "the ridge term", ridge),
            make_spurious_term(
                "scalar_added", "one number is added to every entry", np.ones_like(ridge)
            ),
        ]
        factors = {"2": 2.0, "n": float(n), "d": float(d)}
        yield Probe(name, Case(title, x, A, b, lam), terms, factors)
