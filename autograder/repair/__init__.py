"""Repairs a submitted notebook so that it has the release's graded cells and metadata."""
