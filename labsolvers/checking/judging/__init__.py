"""Turn an observation into a verdict. This package never runs a student's code."""
