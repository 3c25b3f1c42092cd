"""Dempster-Shafer theory."""
