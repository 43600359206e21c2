"""dask graphs from a plan, and running a plan on dask.distributed."""
