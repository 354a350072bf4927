"""What changed between two programs, and how to say it."""
