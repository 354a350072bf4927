"""Which tensor of one program is which of another, by their values."""
