"""Knowing the crowd, and deciding what to ask of it next."""

from typing import TYPE_CHECKING

from ibcc._lazy import exports

if TYPE_CHECKING:
    from .communities import Communities as Communities
    from .communities import find_communities as find_communities
    from .history import CommunityHistory as CommunityHistory
    from .history import communities_over_time as communities_over_time
    from .plan import Plan as Plan
    from .plan import plan_next as plan_next
    from .retirement import RetirementRule as RetirementRule
    from .retirement import item_status as item_status
    from .routing import assign as assign
    from .routing import gold_for as gold_for
    from .routing import information_gain as information_gain
    from .skills import worker_table as worker_table
    from .trajectories import Trajectory as Trajectory
    from .trajectories import trajectory as trajectory
    from .trajectories import trajectory_table as trajectory_table
else:
    __getattr__, __dir__, __all__ = exports(__name__, __file__)
