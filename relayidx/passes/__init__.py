"""Logs of passes, and what each pass made of a node."""
