"""`optlab gradescope`: packages one lab's grader, and runs it in Gradescope's container."""
