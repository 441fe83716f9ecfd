"""Stores results and manual grades, derives scores, and synchronises nbgrader's tables."""
