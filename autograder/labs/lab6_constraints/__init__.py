"""Lab 6: Constraints and duality."""
