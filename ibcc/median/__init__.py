"""Consensus for answers that are not categories: the object nearest, in sum, to all the answers."""

from typing import TYPE_CHECKING

from ibcc._lazy import exports

if TYPE_CHECKING:
    from .consensus import Consensus as Consensus
    from .distances import Median as Median
    from .distances import lower_bound as lower_bound
    from .distances import set_median as set_median
    from .distances import sum_of_distances as sum_of_distances
    from .numbers import geometric_median as geometric_median
    from .numbers import number_median as number_median
    from .reading import read_answers as read_answers
    from .shapes.clusterings import clustering_median as clustering_median
    from .shapes.clusterings import pair_distance as pair_distance
    from .shapes.contours import contour_median as contour_median
    from .shapes.contours import outline_median as outline_median
    from .shapes.graphs import graph_distance as graph_distance
    from .shapes.graphs import graph_median as graph_median
    from .shapes.segmentations import nmi as nmi
    from .shapes.segmentations import segmentation_median as segmentation_median
    from .text.strings import EditCosts as EditCosts
    from .text.strings import edit_distance as edit_distance
    from .text.strings import string_median as string_median
else:
    __getattr__, __dir__, __all__ = exports(__name__, __file__)
