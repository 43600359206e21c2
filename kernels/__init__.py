"""OpenCL C, one family of kernels a file, as Jinja templates."""
