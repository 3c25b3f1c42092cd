"""Combiners of classifiers' scores."""
