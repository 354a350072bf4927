"""Whether a tensor is exact, differs only by rounding, or is wrong; and how it is wrong."""
