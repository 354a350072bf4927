"""Relay's expressions and types, their edges, and their numbering. Nothing here reads text."""
