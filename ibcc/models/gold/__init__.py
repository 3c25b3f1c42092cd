"""What gold teaches the default model."""
