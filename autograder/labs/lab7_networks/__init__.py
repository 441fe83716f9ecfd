"""Lab 7: Deep networks and adaptive steps."""
