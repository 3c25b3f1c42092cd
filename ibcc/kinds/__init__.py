"""A model for each kind of question. `base` says what they all give."""
