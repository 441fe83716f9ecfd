"""Lab 1: Gradient descent, acceleration and coordinate descent."""
