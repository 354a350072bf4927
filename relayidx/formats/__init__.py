"""The inputs and outputs of models in any format, and the tables that relayidx exports."""
