"""What relayidx knows of TVM's operators, by family. Nothing here knows of a graph."""

from relayidx.ops import elementwise, indexing, layers, reshaping, windows  # noqa: F401
from relayidx.ops.declarations import argument_names, default_attrs
from relayidx.ops.rules import RULES, OpCall, UnknownError, register_rule

__all__ = ["RULES", "OpCall", "UnknownError", "argument_names", "default_attrs", "register_rule"]
