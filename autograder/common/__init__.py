"""Helpers that know nothing about labs or grades: CSV files, dates and personal names."""
