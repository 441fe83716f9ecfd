"""Lab 5: Sparsity and proximal methods."""
