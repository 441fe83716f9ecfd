"""Parses notebooks and their statements, and renders sanitised HTML and MathML."""
