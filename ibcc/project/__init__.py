"""A whole project: its questions, settings, models and folder of results."""
