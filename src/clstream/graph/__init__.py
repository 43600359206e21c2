"""A graph says what to compute. This package has its nodes, types, regions, sources and sinks."""
