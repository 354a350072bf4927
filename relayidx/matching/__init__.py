"""Which node of one program is which of another, and the snapshot form of a program."""
