"""New programs from old: a Module goes in, and a Module and a map of its nodes come out."""
