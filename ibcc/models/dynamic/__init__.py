"""IBCC for workers who change over time."""
