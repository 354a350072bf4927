"""The graph, its types, and the layout that numbers it. Nothing here reads text."""
