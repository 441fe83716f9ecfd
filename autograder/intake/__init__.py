"""Turns a download from any LMS into one unmodified notebook per student in submitted/."""
