"""The pass that changed a model's values."""
