"""The times of a model's kernels: the files that hold them, and the nodes that they are of."""
