"""NumPy and scipy.ndimage on arrays larger than video memory, on any OpenCL device."""
