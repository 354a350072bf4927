"""Read TVM Relay text without TVM, and query it by the printer's own ``%N`` indices."""

from relayidx.errors import Note, ParseError, RelayIdxError
from relayidx.ir.types import TensorType, TupleType
from relayidx.module import Module, Node, load, load_all, parse, parse_all
from relayidx.ports import Port
