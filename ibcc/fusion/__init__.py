"""Fusing whatever scores items: volunteers, sensors or machine classifiers."""

from typing import TYPE_CHECKING

from ibcc._lazy import exports

if TYPE_CHECKING:
    from ..models.voting import MeanScore as MeanScore
    from ..models.voting import Vote as Vote
    from ..models.voting import WeightedSum as WeightedSum
    from ..models.voting import WeightedVote as WeightedVote
    from .agreement import disagreement as disagreement
    from .agreement import double_fault as double_fault
    from .agreement import fleiss_kappa as fleiss_kappa
    from .agreement import krippendorff_alpha as krippendorff_alpha
    from .agreement import q_statistic as q_statistic
    from .cfa.combination import combine_ranks as combine_ranks
    from .cfa.combination import combine_scores as combine_scores
    from .cfa.crowd import CFARank as CFARank
    from .cfa.crowd import CFAScore as CFAScore
    from .cfa.diversity import cognitive_diversity as cognitive_diversity
    from .cfa.diversity import diversity_rank_score as diversity_rank_score
    from .cfa.diversity import diversity_strength as diversity_strength
    from .cfa.diversity import group_diversity as group_diversity
    from .cfa.diversity import kendall_tau as kendall_tau
    from .cfa.diversity import score_correlation as score_correlation
    from .cfa.rank_score import rank_function as rank_function
    from .cfa.rank_score import rank_score_function as rank_score_function
    from .cfa.rank_score import score_function as score_function
    from .cfa.search import Search as Search
    from .cfa.search import search_subsets as search_subsets
    from .combiners.cosine import Cosine as Cosine
    from .combiners.cosine import combine_cosine as combine_cosine
    from .combiners.cosine import cosine_similarities as cosine_similarities
    from .combiners.rules import RULES as RULES
    from .combiners.rules import combine as combine
    from .combiners.rules import decide as decide
    from .combiners.trained import BehaviourKnowledgeSpace as BehaviourKnowledgeSpace
    from .combiners.trained import DecisionTemplates as DecisionTemplates
    from .combiners.trained import NaiveBayesCombiner as NaiveBayesCombiner
    from .combiners.trained import Stacking as Stacking
    from .combiners.trained import WeightedVoteCombiner as WeightedVoteCombiner
    from .evidence.combination import Beliefs as Beliefs
    from .evidence.combination import adaptive_weights as adaptive_weights
    from .evidence.combination import combine_evidence as combine_evidence
    from .evidence.crowd import DempsterShafer as DempsterShafer
    from .evidence.mass import Frame as Frame
    from .evidence.mass import MassFunction as MassFunction
    from .evidence.stream import EvidenceStream as EvidenceStream
    from .evidence.stream import SensorRun as SensorRun
    from .evidence.stream import drifting_sensors as drifting_sensors
    from .machine import fit_with_scores as fit_with_scores
    from .outside import read_scores as read_scores
    from .perception import VisualSpace as VisualSpace
    from .perception import fuse_trials as fuse_trials
    from .perception import mean_point as mean_point
    from .perception import trial_spaces as trial_spaces
    from .perception import visual_space as visual_space
    from .profiles import Profiles as Profiles
    from .profiles import as_profiles as as_profiles
    from .table import TABLE_METHODS as TABLE_METHODS
    from .table import fuse as fuse
else:
    __getattr__, __dir__, __all__ = exports(__name__, __file__)
