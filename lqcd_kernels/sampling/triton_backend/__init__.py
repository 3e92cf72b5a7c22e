"""The `triton` backend. `launch` holds its entry points."""
