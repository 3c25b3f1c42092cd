"""Combinatorial fusion analysis."""
