"""Run a student's code. In the grader, this package is sandboxed and its output is untrusted."""
