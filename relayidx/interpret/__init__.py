"""The walks that apply the operators to a graph."""
