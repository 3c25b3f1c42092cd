"""The median of graphs under graph edit distance at unit costs (Jiang, Münger and Bunke)."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ibcc.errors import InputError, require
from ibcc.kernels.compile import kernel
from ibcc.median.distances import (
    TOLERANCE,
    Median,
    first_least,
    matrix_bound,
    pairwise_distances,
    weights_for,
)

_FORM = 'A graph looks like {"nodes": ["a", "b"], "edges": [["a", "b"]]}'
EXACT_NODES = 7
MAX_NODES = 200
_MOST_PLACEMENTS = 20_000
# Placements that the exact search may look at, counting each of its steps as 200 more.
_SEARCH_BUDGET = 2_000_000


def from_json(data: Any) -> Any:
    """A networkx graph. A node is a name, which is its label too, or {"id", "label"}.

    An edge is [from, to], [from, to, label] or {"source", "target", "label"}, as in networkx's node-link form.
    """
    networkx = require("networkx", "median")
    if not isinstance(data, dict) or not data.keys() & {"nodes", "edges", "links"}:
        raise InputError(f"{_FORM}, but this has neither nodes nor edges.")
    graph = networkx.DiGraph() if data.get("directed") else networkx.Graph()
    try:
        for node in data.get("nodes", ()):
            name, label = (node["id"], node.get("label")) if isinstance(node, dict) else (node, node)
            if name in graph:
                raise InputError(
                    f'The node {name!r} is listed twice. Give each its own "id", and share a "label".'
                )
            graph.add_node(name, label=label)
        for edge in data.get("edges") or data.get("links") or ():
            tail, head, *labels = (
                (edge["source"], edge["target"], edge.get("label")) if isinstance(edge, dict) else edge
            )
            for name in (tail, head):
                if name not in graph and "nodes" in data:
                    raise InputError(f"An edge ends at {name!r}, which is not among the nodes.")
                if name not in graph:
                    graph.add_node(name, label=name)
            graph.add_edge(tail, head, label=labels[0] if labels else None)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{_FORM}, but this has a node or edge of another form ({error!r}).") from None
    return graph


def to_json(graph: Any) -> dict[str, Any]:
    """The node-link form, which `from_json` and networkx both read."""
    return {
        "directed": graph.is_directed(),
        "multigraph": False,
        "nodes": [{"id": node, **data} for node, data in graph.nodes(data=True)],
        "edges": [{"source": tail, "target": head, **data} for tail, head, data in graph.edges(data=True)],
    }


# From here on a graph is a square matrix of codes: of its nodes' labels on the diagonal, and of its edges' labels
# elsewhere. 0 is a node or edge that is absent.


def _padded(graph: np.ndarray, size: int) -> np.ndarray:
    """The graph with absent nodes added."""
    larger = np.zeros((size, size), graph.dtype)
    larger[: len(graph), : len(graph)] = graph
    return larger


def _prices(size: int, directed: bool) -> np.ndarray:
    """(size, size): the cost of a difference in each cell."""
    return np.ones((size, size)) if directed else (1 + np.eye(size)) / 2


@lru_cache(maxsize=16)
def _placed_cells(n_nodes: int, n_slots: int) -> np.ndarray:
    """(ways, slots, slots): for every way to place the nodes, flat positions in the graph with one absent node."""
    slots = np.array(list(itertools.permutations(range(n_slots), n_nodes)), np.intp)
    nodes = np.full((len(slots), n_slots), n_nodes)
    np.put_along_axis(nodes, slots, np.arange(n_nodes), axis=1)
    return nodes[:, :, None] * (n_nodes + 1) + nodes[:, None, :]


def _placements(graph: np.ndarray, n_slots: int) -> np.ndarray:
    """(ways, slots, slots): the graph under every placing of its nodes."""
    return _padded(graph, len(graph) + 1).take(_placed_cells(len(graph), n_slots))


def _aligned(graph: np.ndarray, target: np.ndarray, price: np.ndarray) -> np.ndarray:
    """`graph`, of the target's size, with its nodes reordered to differ least: exactly up to `EXACT_NODES`."""
    if len(graph) <= EXACT_NODES:
        options = _placements(graph, len(graph))
    else:
        by_traits = linear_sum_assignment(_unlikeness(target, graph))[1]
        orders = [_improve(graph, target, price, start) for start in (np.arange(len(graph)), by_traits)]
        options = np.array([graph[np.ix_(order, order)] for order in orders])
    return options[first_least((options != target).reshape(len(options), -1) @ price.ravel())]


def _unlikeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How each node of one graph differs from each of the other, in its label and its surroundings."""

    def traits(graph: np.ndarray) -> np.ndarray:
        links = (graph > 0) & ~np.eye(len(graph), dtype=np.bool_)
        both = links + links.T * 1.0
        spread = both / max(1, 2 * both.sum(axis=1).mean())
        degree = both.sum(axis=1) / 4
        return np.c_[links.sum(axis=0) / 4, links.sum(axis=1) / 4, spread @ degree, spread @ spread @ degree]

    surroundings = np.abs(traits(first)[:, None] - traits(second)).sum(axis=2)
    return (first.diagonal()[:, None] != second.diagonal()) + surroundings


def _improve(graph: np.ndarray, target: np.ndarray, price: np.ndarray, order: np.ndarray) -> np.ndarray:
    order = order.copy()
    while _swap_pairs(graph, target, price, order):
        pass
    return order


@kernel
def _swap_pairs(graph: np.ndarray, target: np.ndarray, price: np.ndarray, order: np.ndarray) -> bool:
    """Make each swap of two nodes that lowers the difference, and say whether there was one."""
    swapped = False
    for u in range(len(order)):
        for v in range(u):
            gain = 0.0
            for sign in (1.0, -1.0):
                for slot in (u, v):
                    for other in range(len(order)):
                        differences = int(graph[order[slot], order[other]] != target[slot, other])
                        if other != u and other != v:
                            differences += graph[order[other], order[slot]] != target[other, slot]
                        gain += sign * price[slot, other] * differences
                order[u], order[v] = order[v], order[u]
            if gain > 0:
                order[u], order[v], swapped = order[v], order[u], True
    return swapped


def graph_distance(first: Any, second: Any) -> float:
    """The fewest insertions, deletions and relabellings of nodes and edges between two networkx graphs.

    Exact up to 7 nodes, and an upper bound beyond. Labels are the attribute "label".
    """
    coded, _, directed = _encode([first, second])
    return _distance(coded[0], coded[1], directed)


def graph_median(graphs: Sequence[Any], weights: Any = None) -> Median:
    """The networkx graph with the least weighted sum of `graph_distance` to `graphs`.

    Only the attribute "label" of nodes and edges counts; node names do not, and the result's are 0, 1, ...
    `exact` says whether the search proved it best, which it does for a few graphs of up to about 5 nodes.
    Each node and edge has the attribute "agreement": the share of the weight that has it, with its label.
    """
    weights = weights_for(graphs, weights)
    coded, names, directed = _encode(list(graphs))
    distance = partial(_distance, directed=directed)
    matrix = pairwise_distances(coded, distance)
    size = max(map(len, coded))
    price, inputs = _prices(size, directed), np.array([_padded(graph, size) for graph in coded])
    median, cost = inputs[first_least(matrix @ weights)], np.inf
    while True:
        inputs = np.array([_aligned(graph, median, price) for graph in inputs])
        voted, reached = _vote(inputs, weights, price)
        if reached >= cost * (1 - TOLERANCE):
            break
        # On a tie the present graph stays, so that two graphs give one of them and not a blend.
        stays = reached >= _cost(median, inputs, weights, price) * (1 - TOLERANCE)
        median, cost = median if stays else voted, reached

    exact, small = not cost, size <= EXACT_NODES
    if small and not exact:
        exact = cost <= matrix_bound(matrix, weights) * (1 + TOLERANCE)
    if small and not exact:
        search = _Search(coded, weights, directed, median, inputs, cost)
        exact = search.run()
        median, inputs = search.median, search.inputs
    distances = ((inputs != median) * _prices(len(median), directed)).sum(axis=(1, 2))
    support = np.tensordot(weights, inputs == median, 1) / weights.sum()
    value = _decode(median, support, names, directed)
    pairwise = partial(np.asarray, matrix) if small else None
    return Median(value, distances, weights, bool(exact), support[median > 0], pairwise=pairwise)


def _distance(first: np.ndarray, second: np.ndarray, directed: bool) -> float:
    size = max(len(first), len(second))
    price, target = _prices(size, directed), _padded(first, size)
    return float(((_aligned(_padded(second, size), target, price) != target) * price).sum())


def _cost(median: np.ndarray, inputs: np.ndarray, weights: np.ndarray, price: np.ndarray) -> float:
    return float(weights @ ((inputs != median) * price).sum(axis=(1, 2)))


def _vote(inputs: np.ndarray, weights: np.ndarray, price: np.ndarray) -> tuple[np.ndarray, float]:
    """The best graph for these alignments, and its cost."""
    votes = np.array([np.tensordot(weights, inputs == one, 1) for one in inputs]).round(12)
    commonest = np.take_along_axis(inputs, votes.argmax(axis=0)[None], 0)[0]
    present = np.take_along_axis(inputs, (votes * (inputs > 0)).argmax(axis=0)[None], 0)[0].diagonal()
    # An edge can win while its node, split between labels, loses to "absent": keep both or neither.
    torn = np.flatnonzero((commonest.diagonal() == 0) & (commonest.any(axis=0) | commonest.any(axis=1)))
    ways = itertools.product([False, True], repeat=len(torn)) if len(torn) <= 6 else [[False], [True]]
    options = []
    for way in ways:
        keep, option = np.broadcast_to(np.array(way, np.bool_), torn.shape), commonest.copy()
        option[torn, torn] = present[torn]
        option[torn[~keep]] = option[:, torn[~keep]] = 0
        options.append(option)
    costs = np.array([_cost(option, inputs, weights, price) for option in options])
    return options[first_least(costs)], float(costs.min())


class _Search:
    """Branch and bound over the ways to lay all the graphs on common slots."""

    def __init__(
        self,
        graphs: list[np.ndarray],
        weights: np.ndarray,
        directed: bool,
        median: np.ndarray,
        inputs: np.ndarray,
        cost: float,
    ) -> None:
        self.graphs, self.weights, self.directed = graphs, weights, directed
        self.median, self.inputs, self.cost = median, inputs, cost
        self.budget = _SEARCH_BUDGET

    def run(self) -> bool:
        """Improve the median, and say whether it is proven best."""
        sizes = np.array([len(graph) for graph in self.graphs])
        if not self._try(sizes.max()):
            return False
        # A median may have more nodes than any input, but each must be matched in over half of the weight.
        larger = range(sizes.max() + 1, math.ceil(2 * np.average(sizes, weights=self.weights)))
        worth = [size for size in larger if self.weights @ (size - sizes) < self.cost * (1 - TOLERANCE)]
        return not worth or self._try(worth[-1])

    def _try(self, n_slots: int) -> bool:
        if math.perm(n_slots, max(map(len, self.graphs))) > _MOST_PLACEMENTS:
            return False
        self.price = _prices(n_slots, self.directed)
        # Slots are interchangeable, so the first graph stays put.
        self.ways = [_padded(self.graphs[0], n_slots)[None]]
        for graph in self.graphs[1:]:
            distinct = {way.tobytes(): way for way in _placements(graph, n_slots)}
            self.ways.append(np.array(list(distinct.values())))
        votes = np.zeros((n_slots, n_slots, 1 + max(graph.max(initial=0) for graph in self.graphs)))
        # For each way, the positions in the flat `votes` of its cells' values.
        corners = np.arange(0, votes.size, votes.shape[2])
        self.cells = [corners + ways.reshape(len(ways), -1) for ways in self.ways]
        return len(self.graphs) <= 100 and self._descend([], votes)

    def _descend(self, placed: list[np.ndarray], votes: np.ndarray) -> bool:
        depth = len(placed)
        if depth == len(self.graphs):
            self.budget -= 2000
            median, cost = _vote(np.array(placed), self.weights, self.price)
            if cost < self.cost * (1 - TOLERANCE):
                self.median, self.inputs, self.cost = median, np.array(placed), cost
            return True
        ways, cells, weight = self.ways[depth], self.cells[depth], self.weights[depth]
        self.budget -= len(ways) + 200
        # Whatever a cell becomes, it differs from all but its commonest value so far.
        agreed = np.maximum(votes.max(axis=2, keepdims=True), votes + weight)
        bounds = ((self.weights[: depth + 1].sum() - agreed) * self.price[:, :, None]).take(cells).sum(axis=1)
        for way in np.argsort(bounds, kind="stable"):
            if bounds[way] >= self.cost * (1 - TOLERANCE):
                break
            more = votes.copy()
            more.flat[cells[way]] += weight
            if self.budget < 0 or not self._descend([*placed, ways[way]], more):
                return False
        return True


def _encode(graphs: list[Any]) -> tuple[list[np.ndarray], list[Any], bool]:
    networkx = require("networkx", "median")
    for graph in graphs:
        if not isinstance(graph, networkx.Graph):
            raise InputError(f"Expected networkx graphs, but got a {type(graph).__name__}.")
        if graph.is_multigraph() or networkx.number_of_selfloops(graph):
            raise InputError("Graphs may have no loops or parallel edges. Record those in labels instead.")
        if len(graph) > MAX_NODES:
            raise InputError(f"A graph has {len(graph):,} nodes, and the limit is {MAX_NODES}.")
    if len({graph.is_directed() for graph in graphs}) > 1:
        raise InputError("Some graphs are directed and some are not. Make them all the same.")
    directed, coded = graphs[0].is_directed(), []
    code: dict[Any, int] = {}
    for graph in graphs:
        slot, matrix = {node: at for at, node in enumerate(graph)}, np.zeros((len(graph),) * 2, np.int32)
        nodes = ((node, node, label) for node, label in graph.nodes(data="label"))
        for tail, head, label in itertools.chain(nodes, graph.edges(data="label")):
            if isinstance(label, list | dict | set):
                raise InputError(f"Labels of nodes and edges must be single values, but one is {label!r}.")
            matrix[slot[tail], slot[head]] = code.setdefault(label, len(code) + 1)
        coded.append(matrix if directed else np.maximum(matrix, matrix.T))
    return coded, list(code), directed


def _decode(median: np.ndarray, support: np.ndarray, names: list[Any], directed: bool) -> Any:
    networkx = require("networkx", "median")
    graph, kept = networkx.DiGraph() if directed else networkx.Graph(), np.flatnonzero(median.diagonal())
    graph.add_nodes_from(range(len(kept)))
    for tail, head in np.argwhere(median[np.ix_(kept, kept)]).tolist():
        cell = kept[tail], kept[head]
        label = names[median[cell] - 1]
        data = {"agreement": float(support[cell])} | ({} if label is None else {"label": label})
        if tail == head:
            graph.add_node(tail, **data)
        else:
            graph.add_edge(tail, head, **data)
    return graph
