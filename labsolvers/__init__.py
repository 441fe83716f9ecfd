"""Problems, a monitor and a self-check for a course on optimisation in machine learning.

`datasets`, `plots`, `tuning`, `comparison` and `solvers` are loaded only when imported.
A student's hand-out has no `solvers`.
"""

from ._lazy import __getattr__  # noqa: F401
from ._types import (
    BoundedSet,
    Curved,
    CurvedSum,
    FiniteSum,
    IndexArrays,
    Indices,
    Iterates,
    LineSearch,
    Lipschitz,
    Loss,
    Matrix,
    Problem,
    SamplePairs,
    Solver,
    Term,
    Update,
    Vector,
)
from .kernels import Data, data_dot, grad_i, slope_dot, slope_i
from .linalg import solve_positive
from .monitor import ConvergenceWarning, Status, Trace, run
from .problems import (
    L1,
    Box,
    Composite,
    Hinge,
    L1Ball,
    LeastSquares,
    LinearModel,
    Logistic,
    Network,
    Optimum,
    Simplex,
    SpherePenalty,
)
from .sampling import Epochs, Samples, growing_samples, index_arrays, subproblems
from .versions import __version__ as __version__

__all__ = [
    "L1",
    "BoundedSet",
    "Box",
    "Composite",
    "ConvergenceWarning",
    "Curved",
    "CurvedSum",
    "Data",
    "Epochs",
    "FiniteSum",
    "Hinge",
    "IndexArrays",
    "Indices",
    "Iterates",
    "L1Ball",
    "LeastSquares",
    "LineSearch",
    "LinearModel",
    "Lipschitz",
    "Logistic",
    "Loss",
    "Matrix",
    "Network",
    "Optimum",
    "Problem",
    "SamplePairs",
    "Samples",
    "Simplex",
    "Solver",
    "SpherePenalty",
    "Status",
    "Term",
    "Trace",
    "Update",
    "Vector",
    "check",
    "data_dot",
    "grad_i",
    "growing_samples",
    "index_arrays",
    "run",
    "slope_dot",
    "slope_i",
    "solve_positive",
    "subproblems",
]
