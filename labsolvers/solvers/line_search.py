"""Line searches, which choose the step size along a descent direction."""

from .._types import Loss, Vector

LOSS_ROUNDING_ERROR = 1e-13  # smaller relative changes in f are rounding error


def armijo(
    f: Loss,
    x: Vector,
    p: Vector,
    slope: float,
    step: float = 1.0,
    shrink: float = 0.5,
    c: float = 1e-4,
) -> float:
    """The first of 50 ever shorter steps along p that lowers f enough, or 0. slope is ∇f(x)·p."""
    # BEGIN SOLUTION: return the first step that passes the test
    start = f(x)
    for _ in range(50):
        if f(x + step * p) <= start + c * step * slope:
            return step
        step *= shrink
    return 0.0
    # END SOLUTION


def backtracking(
    f: Loss,
    x: Vector,
    p: Vector,
    slope: float,
    step: float = 1.0,
    shrink: float = 0.5,
    c: float = 1e-4,
) -> float:
    """`armijo` with three safeguards, and the default line search of the Newton methods.

    It accepts `step` if the expected decrease is below the rounding error of f, it shortens a
    first trial that is far too long, and it steps back from a plateau beyond the minimum.

    Parameters
    ----------
    f : callable
        The objective.
    x, p : ndarray of shape (d,)
        The current point, and a descent direction.
    slope : float
        The directional derivative ∇f(x)·p.
    step : float
        The first step size to try.
    shrink : float
        The factor, between 0 and 1, from each trial step size to the next.
    c : float
        The sufficient-decrease constant, between 0 and 1.

    Returns
    -------
    float
        The step size, or 0 if no trial is accepted.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import solvers
    >>> solvers.backtracking(lambda x: x @ x, np.ones(1), np.array([-4.0]), slope=-8.0)
    0.25
    """
    if not (step > 0 and 0 < shrink < 1 and 0 < c < 1):
        raise ValueError(
            "a line search needs step > 0, and shrink and c between 0 and 1, "
            f"got step={step!r}, shrink={shrink!r} and c={c!r}"
        )
    loss = f(x)
    noise = LOSS_ROUNDING_ERROR * abs(loss)
    # Near the optimum, rounding hides the decrease in f, but the step still reduces the gradient.
    if -slope <= noise and f(x + step * p) <= loss + noise:
        return step
    # Where curvature vanishes, p is so long that 50 trials would all overshoot.
    max_decrease = 1e6 * (1 + abs(loss))
    if -slope * step > max_decrease:
        step = max_decrease / -slope
    step = armijo(f, x, p, slope, step, shrink, c)
    # A step that predicts a decrease far larger than f itself has probably crossed a valley.
    if -slope * step > 100 * abs(loss) > 0:
        best_loss, trial = f(x + step * p), step
        if -slope * step > 100 * abs(best_loss):
            while -slope * (trial := trial * shrink) > max(loss - best_loss, noise):
                best_loss, step = min((best_loss, step), (f(x + trial * p), trial))
    return step
