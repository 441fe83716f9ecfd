"""The gradient of a deep network with skip connections."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.shared.hints import MISSING_MEAN_HINT, WRONG_MEAN_DIVISOR_HINT
from autograder.labs.shared.probes import make_term_group
from labsolvers import Vector, solvers
from labsolvers.checking.suite import NamedTerm


def sample_weights(rng: Generator, depth: int, m: int) -> Vector:
    """Return the flat parameter vector of a network with `depth` layers of width `m`."""
    return draws.sample_vector(rng, depth * (m * m + m) + m, 0.5)


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield networks of several depths and skip weights, and a case against finite differences."""
    for title, n, m, depth, skip in (
        ("two layers", int(rng.integers(6, 9)), 3, 2, draws.sample_uniform(rng, 0.55, 0.8)),
        ("four layers, and γ = 1", int(rng.integers(9, 12)), 2, 4, 1.0),
        ("three layers, and γ = 0", 5, 4, 3, 0.0),
        ("one layer, and one sample", 1, 3, 1, draws.sample_uniform(rng, 0.2, 0.45)),
    ):
        A, b = draws.sample_design_matrix(rng, n, m), draws.sample_vector(rng, n, 2)
        yield Case(title, sample_weights(rng, depth, m), A, b, depth, skip)
    # The outlier keeps the gradient bounded, but causes cancellation in a difference of losses.
    A, b = draws.sample_design_matrix(rng, 5, 3), np.append(draws.sample_vector(rng, 4, 2), 1e9)
    yield Case(
        "a huge target, which defeats finite differences", sample_weights(rng, 2, 3), A, b, 2, 1.0
    )


def split_gradient(gradient: Vector, depth: int, m: int) -> list[NamedTerm]:
    """Return terms that sum to `gradient`, each of which is 0 outside one W[k], c[k] or w."""
    parts = [(name, f"{name}[{k}]") for name in ("grad_W", "grad_c") for k in range(depth)]
    block_of_entry = np.repeat(np.arange(2 * depth + 1), [m * m] * depth + [m] * (depth + 1))
    return [
        NamedTerm(name, description, np.where(block_of_entry == block_index, gradient, 0))
        for block_index, (name, description) in enumerate([*parts, ("grad_w", "grad_w")])
    ]


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that zero parts of the computation, and enable them one at a time."""
    n, m = 7, 4
    A, b = draws.sample_design_matrix(rng, n, m), draws.sample_vector(rng, n, 2)
    one_layer, two_layers, three_layers = (sample_weights(rng, depth, m) for depth in (1, 2, 3))
    zero_output_weights = np.append(one_layer[:-m], np.zeros(m))
    for name, title, x, inputs, depth, skip in (
        (
            "loss_part",
            "with x = 0 and γ = 1, so in ℓ′, the mean or grad_w",
            0 * one_layer,
            A,
            1,
            1.0,
        ),
        (
            "forward_pass",
            "once W and c are not 0, so on the way forwards",
            zero_output_weights,
            A,
            1,
            0.6,
        ),
        (
            "bias_part",
            "once w is not 0, so in the residual, or from ∇z to grad_c",
            one_layer,
            0 * A,
            1,
            0.6,
        ),
        ("weight_part", "with one whole layer, so probably in grad_W", one_layer, A, 1, 0.6),
        (
            "second_layer",
            "with two layers and γ = 0, so in passing between layers",
            two_layers,
            A,
            2,
            0.0,
        ),
        ("skip_part", "with two layers, once γ is not 0", two_layers, A, 2, 0.6),
        ("third_layer", "with three layers", three_layers, A, 3, 0.6),
    ):
        gradient = solvers.network_grad(x, inputs, b, depth, skip)
        terms = [
            make_term_group("result", "the whole result", gradient),
            *split_gradient(gradient, depth, m),
        ]
        factors = {"2": 2.0, "n": float(n), "m": float(m)}
        yield Probe(name, Case(title, x, inputs, b, depth, skip), terms, factors)


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which depth is proportional to `scale`.

    It has few layers and many rows, so that list concatenation is negligible in the count.
    """
    depth = 3 * scale
    return Case(
        "",
        sample_weights(rng, depth, 2),
        draws.sample_design_matrix(rng, 12, 2),
        np.ones(12),
        depth,
        0.5,
    )


LOSS_DERIVATIVE = "r / np.sqrt(1 + r**2)"
ACTIVATION_BACKWARD = "by_h / (1 + U[k] ** 2)"
LAYER_BACKWARD = "skip * by_h + by_u @ W[k]"

network_grad = Exercise("network_grad", make_cases, 18, "Backpropagation", ladder=make_probes)
network_grad.cost(
    "repeated_passes",
    "One pass each way should serve all the layers. What could you keep, and not compute again?",
    "depth",
    make_cost_case,
)
network_grad.mistake("no_mean", MISSING_MEAN_HINT, {") / n": ")"})
network_grad.mistake("mean_over_features", WRONG_MEAN_DIVISOR_HINT, {") / n": ") / m"})
network_grad.mistake(
    "mean_twice",
    "Part of your gradient shrinks as n grows. How often do you divide by n on the way to it?",
    {"by_u.sum(axis=0)": "by_u.mean(axis=0)"},
    {"by_u.T @ H[k]": "by_u.T @ H[k] / n"},
    {"H[depth].T @ by_z": "H[depth].T @ by_z / n"},
    {"by_u.sum(axis=0)": "by_u.mean(axis=0)", "by_u.T @ H[k]": "by_u.T @ H[k] / n"},
)
network_grad.mistake(
    "part_not_averaged",
    "Part of your gradient grows with n. Are grad_W, grad_c and grad_w all means?",
    {"by_u.sum(axis=0)": "n * by_u.sum(axis=0)"},
    {"by_u.T @ H[k]": "n * by_u.T @ H[k]"},
    {"H[depth].T": "n * H[depth].T"},
    {"np.outer(by_z, w)": "n * np.outer(by_z, w)"},
)
network_grad.mistake(
    "residual_sign",
    "If every prediction is too high, which way does your gradient say that z should go?",
    {"H[depth] @ w - b": "b - H[depth] @ w"},
)
network_grad.mistake(
    "wrong_loss_slope",
    "The way back starts from ℓ′. What is that for this loss, and how large can it get?",
    {LOSS_DERIVATIVE: "r"},
    {LOSS_DERIVATIVE: "2 * r"},
    {LOSS_DERIVATIVE: f"2 * {LOSS_DERIVATIVE}"},
    {LOSS_DERIVATIVE: "0.5 / np.sqrt(1 + r**2)"},
    {LOSS_DERIVATIVE: "r / (1 + r**2)"},
    {LOSS_DERIVATIVE: "(np.sqrt(1 + r**2) - 1)"},
)
network_grad.mistake(
    "slope_at_output",
    "You take the slope of arctan at the wrong point. What went into it on the way forwards?",
    {"U[k] ** 2": "np.arctan(U[k]) ** 2"},
    {"U[k] ** 2": "H[k + 1] ** 2"},
    {"U[k] ** 2": "H[k] ** 2"},
)
network_grad.mistake(
    "wrong_bend",
    "The chapter's network bends with tanh, and this one does not. What is the slope of arctan?",
    {ACTIVATION_BACKWARD: "by_h * (1 - np.arctan(U[k]) ** 2)"},
    {ACTIVATION_BACKWARD: "by_h * (1 - np.tanh(U[k]) ** 2)"},
    {ACTIVATION_BACKWARD: "by_h * (1 - H[k + 1] ** 2)"},
    {ACTIVATION_BACKWARD: "by_h * (1 - np.tanh(U[k]) ** 2)", "np.arctan(U[k])": "np.tanh(U[k])"},
)
network_grad.mistake(
    "no_bend",
    "On the way back, what does a function of each entry turn into?",
    {ACTIVATION_BACKWARD: "by_h"},
    {ACTIVATION_BACKWARD: "by_h * np.arctan(U[k])"},
    {ACTIVATION_BACKWARD: "by_h * (1 + U[k] ** 2)"},
    {LAYER_BACKWARD: "skip * by_h + by_h @ W[k]"},
)
network_grad.mistake(
    "no_skip_backwards",
    "Your last layer is right, but not those before it. In how many places is hₖ used?",
    {LAYER_BACKWARD: "by_u @ W[k]"},
    {LAYER_BACKWARD: "skip * by_h"},
)
network_grad.mistake(
    "skip_weight",
    "You are right only when γ = 1. Where does γ act, forwards and backwards?",
    {"skip * by_h": "by_h"},
    {"skip * H[k]": "H[k]"},
    {"skip * by_h": "by_h", "skip * H[k]": "H[k]"},
)
network_grad.mistake(
    "skip_misrouted",
    "Follow the skip connection backwards. Which gradient does it carry, and round what?",
    {LAYER_BACKWARD: "skip * by_u + by_u @ W[k]"},
    {LAYER_BACKWARD: "(skip * by_h + by_u) @ W[k]"},
    {LAYER_BACKWARD: "skip + by_u @ W[k]"},
    {LAYER_BACKWARD: "skip * np.outer(by_z, w) + by_u @ W[k]"},
    {ACTIVATION_BACKWARD: "by_h * (skip + 1 / (1 + U[k] ** 2))", LAYER_BACKWARD: "by_u @ W[k]"},
)
network_grad.mistake(
    "no_skip_at_all",
    "γ makes no difference to your result. What does a layer add to its arctan?",
    {"skip * by_h + ": "", "skip * H[k] + ": ""},
    credit=Credit.NONE,
)
network_grad.mistake(
    "transposed_forwards",
    "Your layers apply the transpose of Wₖ. If the samples are rows, how is Wₖh written?",
    {"W[k].T": "W[k]"},
    {"W[k].T": "W[k]", "by_u @ W[k]": "by_u @ W[k].T"},
    {"W[k].T": "W[k]", "by_u @ W[k]": "by_u @ W[k].T", "by_u.T @ H[k]": "H[k].T @ by_u"},
)
network_grad.mistake(
    "transposed_backwards",
    "Wₖ is square, so a wrong product still fits. What does a matrix turn into on the way back?",
    {"by_u @ W[k]": "by_u @ W[k].T"},
)
network_grad.mistake(
    "transposed_gradient",
    "Each grad_W[k] has the right entries in the wrong places. What does entry (j, l) connect?",
    {"by_u.T @ H[k]": "H[k].T @ by_u"},
)
network_grad.mistake(
    "output_for_input",
    "A weight's gradient holds what that weight multiplies. Which h is that?",
    {"by_u.T @ H[k]": "by_u.T @ H[k + 1]"},
    {"by_u.T @ H[k]": "by_u.T @ A"},
    {"by_u.T @ H[k]": "by_u.T @ H[depth]"},
    {"H[depth].T": "H[depth - 1].T"},
)
network_grad.mistake(
    "bias_gradient",
    "Only grad_c is wrong. Which quantity does each entry of cₖ change directly?",
    {"by_u.sum(axis=0)": "by_h.sum(axis=0)"},
    {"by_u.sum(axis=0)": "by_u.sum()"},
)
network_grad.mistake(
    "layers_in_order",
    "A layer's gradient needs that of the layer after it. With which should the way back begin?",
    {"reversed(range(depth))": "range(depth)"},
)
network_grad.mistake(
    "first_layer_left_out",
    "Your gradient for layer 0 is still zero. Where does your way back stop?",
    {"reversed(range(depth))": "range(depth - 1, 0, -1)"},
)
network_grad.variant("einsum", {"by_u.T @ H[k]": 'np.einsum("ij,il->jl", by_u, H[k])'})
network_grad.variant(
    "slope_from_the_output", {ACTIVATION_BACKWARD: "by_h * np.cos(H[k + 1] - skip * H[k]) ** 2"}
)
network_grad.variant(
    "growing_list", {"U.append(H[k] @ W[k].T + c[k])": "U = U + [H[k] @ W[k].T + c[k]]"}
)
