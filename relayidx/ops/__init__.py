"""What relayidx knows of TVM's operators, by family."""

from relayidx.ops import elementwise, indexing, layers, reshaping, windows  # noqa: F401
