"""Known mistakes, and fragments of model answers to edit, that several labs share."""

from autograder.exercises import Credit, Exercise
from autograder.labs.shared.hints import REVERSED_MOMENTUM_HINT

DEFAULT_STEP = "1 / problem.L if step is None else step"
BATCH_STARTS = "range(0, len(indices), batch_size)"
MOMENTUM_STATE_UPDATE = "x, t = x_new, t_new"
MOMENTUM_WEIGHT = "(t - 1) / t_new"


def add_step_from_x_mistake(exercise: Exercise) -> None:
    """Add to `exercise`, an accelerated method, the gradient step from x instead of y."""
    exercise.mistake(
        "step_from_x",
        "The method keeps two points. From which one does the gradient step set out?",
        {"y - step": "x - step"},
    )


def add_momentum_mistakes(exercise: Exercise) -> None:
    """Add to `exercise`, an accelerated method, the mistakes in Nesterov's momentum."""
    exercise.mistake(
        "t_too_early",
        "Your momentum is a step ahead. What should its weight be at the very first step?",
        {MOMENTUM_WEIGHT: "(t_new - 1) / t_new"},
        {"x0.copy(), 1.0": "x0.copy(), (1 + np.sqrt(5)) / 2"},
    )
    exercise.mistake(
        "momentum_weight",
        "The momentum's weight is a ratio of the old t and the new. Check both of its halves.",
        *(
            {MOMENTUM_WEIGHT: weight}
            for weight in ("(t - 1) / t", "t / t_new", "(t_new - 1) / t", "(t + 1) / t_new")
        ),
    )
    exercise.mistake(
        "t_recurrence",
        "Your t grows at the wrong pace. It should go 1, 1.618, 2.194: print yours.",
        {"4 * t**2": "4 * t"},
        {"4 * t**2": "(4 * t) ** 2"},
        {"4 * t**2": "t**2"},
        {"(1 + np.sqrt(1 + 4 * t**2))": "1 + np.sqrt(1 + 4 * t**2)"},
        {"x0.copy(), 1.0": "x0.copy(), 0.0"},
    )
    exercise.mistake(
        "other_schedule",
        "Your momentum follows another book's schedule. How does the statement get it from t?",
        {MOMENTUM_WEIGHT: "0.9"},
        {MOMENTUM_WEIGHT: "(t - 1) / (t + 2)", MOMENTUM_STATE_UPDATE: "x, t = x_new, t + 1"},
        {MOMENTUM_WEIGHT: "t / (t + 3)", MOMENTUM_STATE_UPDATE: "x, t = x_new, t + 1"},
        credit=Credit.NONE,
    )
    exercise.mistake(
        "momentum_backwards",
        REVERSED_MOMENTUM_HINT,
        {"(x_new - x)": "(x - x_new)"},
    )
    exercise.mistake(
        "momentum_from_y",
        "Momentum repeats the move between two iterates. Which two have you used?",
        {"(x_new - x)": "(x_new - y)"},
        {"y = x_new +": "y = x +"},
    )
    exercise.mistake(
        "yields_y",
        "You yield the wrong one of the two points. Which is the theorem about?",
        {"yield x": "yield y"},
    )


def add_line_search_mistakes(exercise: Exercise, search_call: str) -> None:
    """Add to `exercise` the mistakes in `search_call`, the source of its line search call."""
    exercise.mistake(
        "line_search_ignored",
        "You take the full step, whatever line_search would say. Do you use its result?",
        {f"{search_call} * p": "p"},
        {f"{search_call} * p": f"0 * {search_call} + p"},
    )
    exercise.mistake(
        "wrong_slope",
        "The line search needs the rate at which f changes along p. Is that what you give it?",
        *({"p, g @ p)": f"p, {slope})"} for slope in ("-g @ p", "g @ g", "-g @ g", "-p @ p")),
    )
