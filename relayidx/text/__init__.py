"""Text to graph (decoding, repairs, Lark, builder) and graph to text (printer)."""
