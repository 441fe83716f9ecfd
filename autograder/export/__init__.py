"""Matches submissions to a grade sheet from any LMS, and writes the files to upload."""
