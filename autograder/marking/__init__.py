"""`optlab mark`: the manual marking page, offline pages and CSV import."""
