"""The graph, its types, and the numbering that numbers it. Nothing here reads text."""
