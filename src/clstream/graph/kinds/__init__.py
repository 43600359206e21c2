"""These are the kinds of node that run on the device, each with the functions that make it."""
