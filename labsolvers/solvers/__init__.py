"""The reference solvers. Each is a generator of iterates, to be passed to `labsolvers.run`.

They are also the labs' model answers. The lines between the solution markers are the ones that
students write, and the text after the first marker becomes their TODO.
"""

from .adaptive import adagrad, adam
from .backpropagation import network_grad
from .constrained import frank_wolfe, mirror_descent, project_budget
from .dispatch import minimize
from .duality import dual_coordinate_ascent, lasso_gap
from .gradient import agd, coordinate_descent, gd, gd_line_search
from .line_search import armijo, backtracking
from .newton_methods import newton, newton_cg
from .poisson import poisson_grad, poisson_hess
from .proximal import fista, group_threshold, ista, lasso_coordinate_descent, subgradient
from .quasi_newton_methods import (
    bfgs,
    bfgs_update,
    lbfgs,
    lbfgs_direction,
    quasi_newton,
    sr1,
    sr1_update,
)
from .stochastic import minibatch_sgd, sgd
from .subsampled import stochastic_quasi_newton, subsampled_newton
from .variance_reduced import sag, saga, svrg

__all__ = [
    "adagrad",
    "adam",
    "agd",
    "armijo",
    "backtracking",
    "bfgs",
    "bfgs_update",
    "coordinate_descent",
    "dual_coordinate_ascent",
    "fista",
    "frank_wolfe",
    "gd",
    "gd_line_search",
    "group_threshold",
    "ista",
    "lasso_coordinate_descent",
    "lasso_gap",
    "lbfgs",
    "lbfgs_direction",
    "minibatch_sgd",
    "minimize",
    "mirror_descent",
    "network_grad",
    "newton",
    "newton_cg",
    "poisson_grad",
    "poisson_hess",
    "project_budget",
    "quasi_newton",
    "sag",
    "saga",
    "sgd",
    "sr1",
    "sr1_update",
    "stochastic_quasi_newton",
    "subgradient",
    "subsampled_newton",
    "svrg",
]
