"""Which node of one program is which of another, by their graphs alone."""
