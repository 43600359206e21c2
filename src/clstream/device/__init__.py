"""Everything that touches pyopencl."""
