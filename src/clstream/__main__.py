"""`python -m clstream` runs this module."""

from clstream.cli import main

if __name__ == "__main__":  # dask's worker processes import the main module again
    main(prog_name="clstream")
