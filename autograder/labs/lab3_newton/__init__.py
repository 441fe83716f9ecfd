"""Lab 3: Line search, Newton and quasi-Newton methods."""
