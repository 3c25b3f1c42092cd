"""Zooniverse classification exports."""
