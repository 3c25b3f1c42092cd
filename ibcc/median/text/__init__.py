"""Consensus of text."""
