"""The instructor's tools: lab sources, exercises, grading and the `optlab` command."""
