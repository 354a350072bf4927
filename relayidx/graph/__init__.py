"""Module, Node and Function: the graph that users and every feature ask."""
