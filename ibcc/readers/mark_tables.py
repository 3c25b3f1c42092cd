"""Drawn marks in plain tables."""

from ibcc.readers.marks import from_table, mark_columns, with_shapes

__all__ = ["from_table", "mark_columns", "with_shapes"]
