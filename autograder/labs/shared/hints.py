"""Hints that the exercises of several labs share."""

# Step size and direction
IGNORED_STEP_HINT = (
    "Your steps have one length, whatever step is passed in. Where does yours come from?"
)
ASCENT_HINT = "Your steps go uphill. Which way does a gradient point?"
RESTART_HINT = "Each of your steps sets out from the same place. Where should the second begin?"
COMPOUNDED_DECAY_HINT = (
    "Each shrinking of your step builds on the last. Is η itself meant to change?"
)
ASCENT_DIRECTION_HINT = (
    "Your direction points uphill. Write down the equation that p solves, with its signs."
)

# Momentum
GRADIENT_AT_X_HINT = "The method keeps two points. At which one does it look at the slope?"
REVERSED_MOMENTUM_HINT = "Your momentum holds x back. Which way has it just moved?"

# Means and ridge terms
MISSING_MEAN_HINT = (
    "f is a mean over the samples. What becomes of yours if every sample is listed twice?"
)
WRONG_MEAN_DIVISOR_HINT = "You take a mean, but over how many terms?"
DOUBLE_RIDGE_HINT = "Your ridge term is twice too large. Is it already in what you add it to?"
MISSING_RIDGE_PARTIAL_HINT = (
    "Your partial derivative is the loss's alone. What else in f depends on x[j]?"
)

# Indices and batches
CYCLIC_ORDER_HINT = (
    "You sweep the coordinates in their natural order. Which ones were you asked to visit?"
)
POSITION_FOR_INDEX_HINT = "You visit samples 0, 1, 2 and so on. Which ones does the array name?"
LAST_BATCH_DROPPED_HINT = (
    "What happens to the samples left over when batch_size does not divide the epoch?"
)
