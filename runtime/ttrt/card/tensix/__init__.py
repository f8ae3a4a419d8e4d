"""A model of how ttnn 0.81.1 computes on a Tensix core."""
