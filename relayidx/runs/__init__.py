"""Recorded values: their files, their statistics, and the comparison of two runs."""
