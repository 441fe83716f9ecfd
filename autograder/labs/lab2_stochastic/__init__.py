"""Lab 2: Stochastic gradients and variance reduction."""
