"""This package compresses chunks, and runs their other filters."""
