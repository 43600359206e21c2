"""These functions build NumPy's operations from the kinds of node."""
