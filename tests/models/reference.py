"""Plain versions of the model, which share no code with the package."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

ORACLE_PRIOR = np.array([[3.0, 2, 1], [1, 2, 3]])
ORACLE = pd.DataFrame(
    [
        (item, worker, label)
        for item, row in enumerate([[0, 0, 1], [2, 2, 1], [0, 1, None], [2, 0, 2]])
        for worker, label in enumerate(row)
        if label is not None
    ],
    columns=["item", "worker", "label"],
)


def log_beta(alpha):
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def enumerate_posterior(frame, prior, shares, gold=None):
    """Exact class probabilities, log evidence, and the mean and variance of the matrices."""
    item, worker, label = (frame[name].to_numpy() for name in ("item", "worker", "label"))
    n_classes = len(shares)
    prior = np.broadcast_to(prior, (worker.max() + 1, *np.shape(prior)[-2:]))
    states, logs, means, squares = [], [], [], []
    for state in map(np.array, itertools.product(range(n_classes), repeat=item.max() + 1)):
        if any(state[known] != truth for known, truth in (gold or {}).items()):
            continue
        alpha = prior.astype(float)
        np.add.at(alpha, (worker, state[item], label), 1)
        nu = shares + np.bincount(state, minlength=n_classes)
        logs.append(log_beta(nu) - log_beta(shares) + (log_beta(alpha) - log_beta(prior)).sum())
        total = alpha.sum(axis=2, keepdims=True)
        states.append(np.eye(n_classes)[state])
        means.append(alpha / total)
        squares.append(alpha * (alpha + 1) / (total * (total + 1)))
    weights = np.exp(logs - logsumexp(logs))
    proba, mean, square = (np.tensordot(weights, each, 1) for each in (states, means, squares))
    return proba, logsumexp(logs), mean, square - mean**2


def random_crowd(seed, n_items=60, n_workers=9, n_classes=3, per_item=4, skill=0.6):
    """A simulated frame of integer codes in which every answer occurs, and the truth."""
    random = np.random.default_rng(seed)
    truth = random.permutation(np.arange(n_items) % n_classes)
    item = np.repeat(np.arange(n_items), per_item)
    worker = np.concatenate([random.choice(n_workers, per_item, replace=False) for _ in range(n_items)])
    label = np.where(
        random.random(len(item)) < skill, truth[item], random.integers(n_classes, size=len(item))
    )
    label[::per_item][:n_classes] = np.arange(n_classes)
    return pd.DataFrame({"item": item, "worker": worker, "label": label}), pd.Series(truth)
