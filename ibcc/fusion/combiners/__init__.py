"""Combiners of classifiers' scores, and the votes that are their like on crowd labels."""

from ibcc.models.voting import MeanScore, Vote, WeightedSum, WeightedVote

__all__ = ["MeanScore", "Vote", "WeightedSum", "WeightedVote"]
