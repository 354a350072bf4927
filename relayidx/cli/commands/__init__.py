"""One file for each command. They get their answers from the public API alone."""
