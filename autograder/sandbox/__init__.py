"""Runs untrusted code: `client` requests a `worker` from the `fork_server`.

`client` and `supervisor` run in the grader. The other modules run in a separate process that never
holds a reference solver, an expected value or another student's submission.
"""
