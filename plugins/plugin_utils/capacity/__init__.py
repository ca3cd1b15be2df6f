"""A model's shape, and the memory and speed that follow from it."""
