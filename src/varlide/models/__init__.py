"""The networks of the chain."""
