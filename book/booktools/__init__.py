"""Code that the chapters share: figures, measured convergence rates and the Sphinx extension."""
