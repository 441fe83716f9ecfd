"""Lab 4: Second-order methods at scale."""
