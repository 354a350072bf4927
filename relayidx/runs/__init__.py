"""The values of one execution, computed here or recorded elsewhere."""
