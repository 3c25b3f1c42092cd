"""The methods that aggregate one categorical question: IBCC and its engines, voting and Dawid-Skene."""
