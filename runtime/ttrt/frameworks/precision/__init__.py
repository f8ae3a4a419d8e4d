"""The search for the dtypes of a model's weights."""
