"""Renders a lab's score table as grades.csv, feedback pages and the class report."""
