"""File formats, codecs, and arrays in memory, as sources and sinks."""
