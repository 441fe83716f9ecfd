"""A small neural network, as an example of a non-convex problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import validation
from .._types import Matrix, Vector
from .supervised import Supervised


@dataclass(frozen=True, eq=False, repr=False)
class Network(Supervised):
    """A classifier with one hidden tanh layer. The loss is the mean cross-entropy plus (λ/2)‖x‖².

    x is the concatenation of all weights and biases. The gradient of every weight is zero at
    x = 0, so the default initialisation is random.

    Parameters
    ----------
    A : array_like of shape (n, features)
        The features.
    b : array_like of shape (n,)
        Two or more labels, which are stored sorted in `classes`.
    lam : float
        The ridge weight λ.
    hidden : int
        Number of hidden units.
    seed : int
        Seed of the default initialisation.

    Examples
    --------
    >>> from labsolvers import Network
    >>> network = Network([[0, 1], [1, 0], [1, 1]], ["a", "b", "c"], hidden=4)
    >>> [layer.shape for layer in network.layers(network.start())]
    [(3, 4), (5, 3)]
    """

    hidden: int = 32
    seed: int = 0

    has_fused_gradient = True

    def __post_init__(self, classes: Any, columns: Any) -> None:
        super().__post_init__(classes, columns)
        validation.validate_count("hidden", self.hidden)

    def _encode_targets(self, b: np.ndarray, classes: Any) -> tuple[np.ndarray, Any]:
        labels = validation.find_classes(b)
        if len(labels) < 2:
            raise ValueError("a Network needs at least two classes, but b has 1")
        is_encoded = classes is not None and labels.tolist() == list(range(len(classes)))
        return np.searchsorted(labels, b), classes if is_encoded else labels

    @property
    def _layer_shapes(self) -> list[tuple[int, int]]:
        return [(self.A.shape[1] + 1, self.hidden), (self.hidden + 1, len(vars(self)["classes"]))]

    @property
    def d(self) -> int:
        """The length of x."""
        return sum(rows * columns for rows, columns in self._layer_shapes)

    def layers(self, x: ArrayLike) -> tuple[Matrix, Matrix]:
        """Return `x` as one matrix per layer. A column holds a unit's bias, then its weights."""
        (rows, columns), output_shape = self._layer_shapes
        x = self._validate_point(x)
        return x[: rows * columns].reshape(rows, columns), x[rows * columns :].reshape(output_shape)

    def start(self) -> Vector:
        """Return the default x0, whose entries are normal with variance 1/fan-in."""
        rng = np.random.default_rng(self.seed)
        return np.concatenate([rng.normal(0, m**-0.5, m * k) for m, k in self._layer_shapes])

    def _run_forward_pass(self, x: ArrayLike, A: Matrix) -> tuple[Matrix, Matrix]:
        """Return the hidden activations and the log-probability of each class."""
        hidden_layer, output_layer = self.layers(x)
        activations = np.tanh(hidden_layer[0] + A @ hidden_layer[1:])
        logits = output_layer[0] + activations @ output_layer[1:]
        logits -= logits.max(axis=1, keepdims=True)
        return activations, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def loss_and_grad(self, x: ArrayLike) -> tuple[float, Vector]:
        """Return f(x) and ∇f(x), by backpropagation."""
        x, true_class_index = self._validate_point(x), (np.arange(self.n), self.b.astype(int))
        activations, log_probabilities = self._run_forward_pass(x, self.A)
        logit_grad = np.exp(log_probabilities)
        logit_grad[true_class_index] -= 1
        _, output_layer = self.layers(x)
        preactivation_grad = logit_grad @ output_layer[1:].T * (1 - activations**2)
        parts = (
            preactivation_grad.sum(axis=0),
            self.A.T @ preactivation_grad,
            logit_grad.sum(axis=0),
            activations.T @ logit_grad,
        )
        loss = self.lam / 2 * (x @ x) - log_probabilities[true_class_index].mean()
        return float(loss), np.concatenate(parts, axis=None) / self.n + self.lam * x

    def predict_proba(self, x: ArrayLike, A: ArrayLike | None = None) -> Matrix:
        """Return the probability of each class for each row of `A`, by default `self.A`."""
        return np.exp(self._run_forward_pass(x, self._validate_features(A))[1])

    def predict(self, x: ArrayLike, A: ArrayLike | None = None) -> np.ndarray:
        """Return the most probable label for each row of `A`, by default `self.A`."""
        return np.asarray(vars(self)["classes"])[self.predict_proba(x, A).argmax(axis=1)]
