"""A device's own files: a folder with one raw or .npy file for each tensor."""
