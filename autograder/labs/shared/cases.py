"""Cases and tolerances that the exercises of several labs share."""

from autograder.exercises import Case
from labsolvers import Problem, Vector
from labsolvers.checking.stubs import ScriptedSearch

LONG_RUN_STEPS = 250  # more than the default of `run`, which is 200
NEWTON_LONG_RUN_STEPS = 24  # more than the labs' experiments need
SMALL_STEP_SEARCH = ScriptedSearch([0.01])  # no convergence test can end a run with this step size
HESSIAN_SHIFT_TOLERANCE = 4e-7  # accepts 1e-8·I added to the Hessian, and rejects 1e-6·I


def make_long_run_case(
    problem: Problem, x0: Vector, *arguments: object, skip: int = LONG_RUN_STEPS
) -> Case:
    """Return a case that compares the iterate after `skip` steps, to detect an iteration limit.

    The solver's remaining `arguments` must make the steps too small for any convergence test.
    """
    return Case("a long run", problem, x0, *arguments, steps=1, skip=skip, constructed=True)
