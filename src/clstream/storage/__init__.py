"""This package turns files, and arrays in memory, into sources and sinks."""
