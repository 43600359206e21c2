"""The `clstream` command."""
