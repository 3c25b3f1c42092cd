"""Parquet files and Dask frames, for a cluster."""

from ibcc.readers.frames import clean_partitions, parquet_files, read_partitioned

__all__ = ["clean_partitions", "parquet_files", "read_partitioned"]
