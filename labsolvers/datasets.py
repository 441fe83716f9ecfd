"""The course's data sets. Every function is deterministic."""

import numpy as np

from . import validation
from ._types import Matrix, Vector
from .problems import LeastSquares, Logistic

MODELS = {"least_squares": LeastSquares, "logistic": Logistic}


def lab_data(
    model: str = "logistic",
    n: int = 10_000,
    d: int = 50,
    corr: float = 0.9,
    std: float = 1.0,
    seed: int = 0,
) -> tuple[Matrix, Vector]:
    """Generate Gaussian features, and targets b = Ax + std·noise with xⱼ = (−1)ʲ exp(−j/10).

    Parameters
    ----------
    model : {"logistic", "least_squares"}
        For "logistic", b is replaced by its sign.
    n, d : int
        Number of samples and number of features.
    corr : float
        Features i and j have covariance corr^|i−j|.
    std : float
        Standard deviation of the noise.
    seed : int
        Seed of the random generator.

    Returns
    -------
    A : ndarray of shape (n, d)
    b : ndarray of shape (n,)

    Examples
    --------
    >>> from labsolvers import datasets
    >>> A, b = datasets.lab_data("least_squares", n=100, d=5)
    >>> A.shape, b.shape
    ((100, 5), (100,))
    """
    if model not in MODELS:
        raise ValueError(f"model must be {' or '.join(map(repr, MODELS))}, got {model!r}")
    if not -1 <= corr <= 1:
        raise ValueError(f"corr must be between -1 and 1, got {corr!r}")
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((validation.validate_count("n", n), validation.validate_count("d", d)))
    for column in range(1, d):  # an autoregression has exactly this covariance
        A[:, column] = corr * A[:, column - 1] + np.sqrt(1 - corr**2) * A[:, column]
    j = np.arange(d)
    noise = validation.validate_number("std", std, allow_zero=True) * rng.standard_normal(n)
    b = A @ ((-1.0) ** j * np.exp(-j / 10)) + noise
    return A, np.sign(b) if model == "logistic" else b


def lab_problem(
    model: str = "logistic", lam: float | None = None, **options: float
) -> LeastSquares | Logistic:
    """Build a problem on the data of `lab_data`.

    Parameters
    ----------
    model : {"logistic", "least_squares"}
        The loss.
    lam : float, optional
        Ridge weight λ. The default is 1/√n.
    **options
        Passed to `lab_data`.

    Returns
    -------
    Logistic or LeastSquares

    Examples
    --------
    >>> from labsolvers import datasets
    >>> datasets.lab_problem(n=100, d=5)
    Logistic(n=100, d=5, lam=0.1)
    """
    A, b = lab_data(model, **options)  # type: ignore[arg-type]
    return MODELS[model](A, b, len(A) ** -0.5 if lam is None else lam)  # type: ignore


def study_data() -> tuple[Matrix, Vector]:
    """Generate the data of the case study.

    Returns
    -------
    A : ndarray of shape (30000, 26)
        A column of ones, and 25 Gaussian features.
    b : ndarray of shape (30000,)
        Labels 0 and 1.

    Examples
    --------
    >>> from labsolvers import datasets
    >>> A, b = datasets.study_data()
    >>> int(b.sum())
    18012
    """
    return _generate_study()[:2]


def study_coefficients() -> Vector:
    """Return the true coefficients of the case study.

    Returns
    -------
    ndarray of shape (26,)
        The β from which the labels of `study_data` are drawn.

    Examples
    --------
    >>> from labsolvers import datasets
    >>> datasets.study_coefficients().shape
    (26,)
    """
    return _generate_study()[2]


def _generate_study() -> tuple[Matrix, Vector, Vector]:
    n, p = 30_000, 25
    rng = np.random.RandomState(123)
    rng.randint(0, 2, n)  # unused, but keeps the random stream equal to the original study's
    A = with_intercept(rng.normal(0, 1, (n, p)))
    beta = rng.randint(-10, 10, p + 1).astype(float)
    z = A @ beta + rng.normal(0, 2, n)
    return A, rng.binomial(1, 1 / (1 + np.exp(-z))).astype(float), beta


def breast_cancer(standardise: bool = True) -> tuple[Matrix, Vector]:
    """Load the breast cancer data set, for binary classification.

    Parameters
    ----------
    standardise : bool
        Scale each feature to mean 0 and variance 1. The raw features are badly scaled.

    Returns
    -------
    A : ndarray of shape (569, 31)
        A column of ones, and 30 features of each tumour.
    b : ndarray of shape (569,)
        1 if the tumour is benign, otherwise 0.

    Examples
    --------
    >>> from labsolvers import Logistic, datasets
    >>> Logistic(*datasets.breast_cancer(), lam=0.01)
    Logistic(n=569, d=31, lam=0.01)
    """
    return _load_sklearn_dataset("breast_cancer", standardise)


def digits(standardise: bool = True) -> tuple[Matrix, Vector]:
    """Load the handwritten digits, for binary classification.

    Parameters
    ----------
    standardise : bool
        Scale each feature to mean 0 and variance 1.

    Returns
    -------
    A : ndarray of shape (1797, 65)
        A column of ones, and 64 pixels of each image.
    b : ndarray of shape (1797,)
        1 for the digits 5 to 9, otherwise 0.

    Examples
    --------
    >>> from labsolvers import Logistic, datasets
    >>> Logistic(*datasets.digits(), lam=0.01)
    Logistic(n=1797, d=65, lam=0.01)
    """
    A, digit = _load_sklearn_dataset("digits", standardise)
    return A, (digit >= 5).astype(float)


def ten_digits() -> tuple[Matrix, Vector]:
    """Load the handwritten digits with ten classes, for a `Network`.

    Returns
    -------
    A : ndarray of shape (1797, 64)
        The pixels of each image, from 0 to 1.
    b : ndarray of shape (1797,)
        The digit.

    Examples
    --------
    >>> from labsolvers import Network, datasets
    >>> len(Network(*datasets.ten_digits()).classes)
    10
    """
    A, digit = _load_sklearn_dataset("digits", standardise=False)
    return A[:, 1:] / 16, digit


def diabetes(standardise: bool = True) -> tuple[Matrix, Vector]:
    """Load the diabetes data set, for regression.

    Parameters
    ----------
    standardise : bool
        Scale each feature to mean 0 and variance 1.

    Returns
    -------
    A : ndarray of shape (442, 11)
        A column of ones, and 10 features of each patient.
    b : ndarray of shape (442,)
        Disease progression after one year.

    Examples
    --------
    >>> from labsolvers import LeastSquares, datasets
    >>> LeastSquares(*datasets.diabetes())
    LeastSquares(n=442, d=11, lam=0)
    """
    return _load_sklearn_dataset("diabetes", standardise, scaled=False)


def _load_sklearn_dataset(name: str, standardise: bool, **options: bool) -> tuple[Matrix, Vector]:
    from sklearn import datasets, preprocessing  # slow to import

    A, b = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
    return with_intercept(preprocessing.scale(A) if standardise else A), b.astype(float)


def with_intercept(A: Matrix) -> Matrix:
    """Prepend a column of ones. The ridge penalises its coefficient, unlike `intercept=True`.

    Parameters
    ----------
    A : ndarray of shape (n, d)
        The features.

    Returns
    -------
    ndarray of shape (n, d + 1)

    Examples
    --------
    >>> from labsolvers import datasets
    >>> datasets.with_intercept([[2, 3]])
    array([[1., 2., 3.]])
    """
    return np.column_stack([np.ones(len(A)), A])
