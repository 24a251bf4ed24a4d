"""Executes jobs in local processes or on a Dask cluster, through one backend protocol."""
