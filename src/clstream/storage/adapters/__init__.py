"""This package turns the arrays of other libraries into sources and sinks."""
