import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ibcc import InputError
from ibcc.median import clustering_median, graph_distance, graph_median, pair_distance
from ibcc.median.shapes.clusterings import Dendrogram


def partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*one, label] for one in found for label in range(max(one) + 2)]
    return np.array(found)


def together(labels):
    return labels[..., :, None] == labels[..., None, :]


def test_clusterings_against_all_203_partitions():
    random, everything, optimal = np.random.default_rng(0), partitions(6), 0
    assert len(everything) == 203
    for _ in range(60):
        inputs, weights = random.integers(3, size=(5, 6)), random.uniform(0.5, 2, 5)
        costs = (together(everything)[:, None] != together(inputs)).sum(axis=(2, 3)) / 2 @ weights
        found = clustering_median(inputs, weights)
        assert found.cost == pytest.approx(costs[(everything == found.value).all(axis=1)][0])
        assert found.lower_bound - 1e-7 <= costs.min() <= found.cost + 1e-9
        optimal += found.cost <= costs.min() + 1e-9
        renamed = [[f"c{(label + shift) % 3}" for label in row] for shift, row in enumerate(inputs)]
        assert (clustering_median(renamed, weights).value == found.value).all()
    assert optimal >= 55


@pytest.mark.parametrize("method", ["average", "single"])
def test_linkage_with_sizes_equals_scipy_on_repeated_points(method):
    random = np.random.default_rng(1)
    apart, sizes = squareform(random.random(45)), random.integers(1, 4, 10)
    each = np.repeat(np.arange(10), sizes)
    theirs = hierarchy.linkage(squareform(apart[np.ix_(each, each)]), method)
    tree = Dendrogram(apart, sizes, single=method == "single")
    assert tree.heights == pytest.approx(theirs[-9:, 2])
    for count in range(1, 11):
        assert pair_distance(tree.cut(count)[each], hierarchy.fcluster(theirs, count, "maxclust")) == 0


def test_the_number_of_clusters_is_given_or_found():
    random, truth = np.random.default_rng(0), np.repeat(range(4), 25)
    noisy = np.where(random.random((9, 100)) < 0.12, random.integers(4, size=(9, 100)), truth)
    for n_clusters in (None, "gap", 4):
        assert (clustering_median(noisy, n_clusters=n_clusters).value == truth).all()
    assert clustering_median(noisy, n_clusters=6).value.max() == 5
    assert (clustering_median([truth] * 3).value == truth).all()
    assert clustering_median([{"a": 1, "b": 1, "c": 2}, {"c": 5, "b": 0, "a": 0}]).value == {
        "a": 0,
        "b": 0,
        "c": 1,
    }
    with pytest.raises(InputError, match="some lack 'c'"):
        clustering_median([{"a": 1, "c": 2}, {"a": 0}])
    with pytest.raises(InputError, match="from 1 to 4"):
        clustering_median([truth], n_clusters=5)


def random_graph(random, n, labels=(None,), directed=False):
    graph = nx.gnp_random_graph(n, 0.5, seed=int(random.integers(1e6)), directed=directed)
    for *_, data in (*graph.nodes(data=True), *graph.edges(data=True)):
        data["label"] = labels[random.integers(len(labels))]
    return graph


def same_label(a, b):
    return a.get("label") == b.get("label")


@pytest.mark.parametrize("seed", range(12))
def test_graph_distance_equals_networkx(seed):
    random = np.random.default_rng(seed)
    a, b = (random_graph(random, random.integers(1, 5), "xy", seed % 2) for _ in range(2))
    assert graph_distance(a, b) == nx.graph_edit_distance(a, b, same_label, same_label)


@pytest.mark.parametrize("seed", range(15))
def test_tiny_graph_medians_match_every_graph_of_up_to_five_nodes(seed):
    random = np.random.default_rng(seed)
    graphs, weights = (
        [random_graph(random, random.integers(2, 5)) for _ in range(5)],
        random.integers(1, 3, 5),
    )

    def cost(candidate):
        return weights @ [graph_distance(candidate, graph) for graph in graphs]

    found = graph_median(graphs, weights)
    assert found.exact
    assert found.cost == cost(found.value) == min(cost(nx.graph_atlas(number)) for number in range(53))


@pytest.mark.parametrize("seed", range(6))
def test_labelled_graph_medians_match_enumeration(seed):
    random, candidates = np.random.default_rng(seed), []
    graphs = [random_graph(random, random.integers(1, 4), "xy") for _ in range(4)]
    for n in range(4):
        pairs = list(itertools.combinations(range(n), 2))
        for nodes in itertools.combinations_with_replacement("xy", n):
            for edges in itertools.product(" xy", repeat=len(pairs)):
                candidates.append(nx.Graph())
                candidates[-1].add_nodes_from((node, {"label": label}) for node, label in enumerate(nodes))
                candidates[-1].add_edges_from(
                    (*pair, {"label": label})
                    for pair, label in zip(pairs, edges, strict=True)
                    if label != " "
                )
    found = graph_median(graphs)
    assert found.exact
    assert found.cost == min(sum(graph_distance(one, graph) for graph in graphs) for one in candidates)


def test_larger_graphs_are_recovered_but_called_approximate():
    random = np.random.default_rng(0)
    truth, copies = random_graph(random, 20, "abcdef"), []
    for edge in list(truth.edges)[:5]:
        copies.append(nx.Graph())
        copies[-1].add_nodes_from((node, truth.nodes[node]) for node in random.permutation(20))
        copies[-1].add_edges_from(one for one in truth.edges(data=True) if one[:2] != edge)
    found = graph_median(copies)
    assert nx.is_isomorphic(found.value, truth, same_label, same_label)
    assert (found.cost, found.exact, found.lower_bound) == (5, False, None)
    assert len(graph_median([nx.Graph(), nx.Graph(), nx.path_graph(2)]).value) == 0
