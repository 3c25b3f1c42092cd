"""Accuracy and speed of the medians: python -m benchmarks.median [speech rover valence bsds simulated scale]

The real data sets are read from $IBCC_DATA/structured.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from benchmarks.harness import best_time, print_table
from ibcc.median import Consensus, nmi, segmentation_median


def load(name):
    folder = Path(os.environ["IBCC_DATA"]) / "structured" / name
    labels, truth = (
        pd.read_csv(folder / f"{table}.csv", keep_default_na=False) for table in ("label", "truth")
    )
    return labels, truth.set_index("item")["truth"]


def normalised(texts):
    """Lower case, letters and apostrophes only."""
    return texts.str.lower().str.replace(r"[^a-z'\s]", "", regex=True).str.split().str.join(" ")


def error_rate(texts, truth, split=str.split):
    """The mean over items of edits per true word, in percent."""
    pairs = zip(map(split, texts[truth.index]), map(split, truth), strict=True)
    return 100 * float(np.mean([Levenshtein.distance(ours, true) / len(true) for ours, true in pairs]))


def rover(labels, split=str.split, join=" ".join):
    from crowdkit.aggregation import ROVER

    return ROVER(split, join).fit_predict(labels.rename(columns={"item": "task", "label": "text"}))


def speech():
    raw, truth = load("crowdspeech")
    clean = raw.assign(label=normalised(raw["label"]))
    shuffled = clean.sample(frac=1, random_state=0).groupby("item")
    runs = {
        "default": (Consensus(), clean),
        "default, on the raw text": (Consensus(), raw),
        "unweighted": (Consensus(weighted=False), clean),
        "5 answers an item": (Consensus(), shuffled.head(5)),
        "3 answers an item": (Consensus(), shuffled.head(3)),
    }
    rates = {
        name: error_rate(normalised(model.fit_predict(labels)), truth)
        for name, (model, labels) in runs.items()
    }
    print_table([{"crowdspeech": name, "word error rate, %": rate} for name, rate in rates.items()])


def against_rover():
    import crowdkit.aggregation  # noqa: F401  Its import is not timed.

    labels, truth = load("crowdspeech")
    labels["label"] = normalised(labels["label"])
    ours, seconds = Consensus().fit_predict(labels), best_time(lambda: Consensus().fit(labels))
    theirs, slow = rover(labels), best_time(lambda: rover(labels))
    print_table(
        [
            {
                "method": name,
                "word error rate, %": error_rate(texts, truth),
                "seconds": took,
                "speed": slow / took,
            }
            for name, texts, took in (("ibcc", ours, seconds), ("crowd-kit ROVER", theirs, slow))
        ]
    )


def valence():
    labels, truth = load("valence")
    plain = labels.groupby("item")["label"]
    found = {
        "default": Consensus("number").fit_predict(labels),
        "mean": plain.mean(),
        "median": plain.median(),
    }
    errors = {name: values - truth for name, values in found.items()}
    print_table(
        [
            {"valence": name, "MAE": off.abs().mean(), "RMSE": (off**2).mean() ** 0.5}
            for name, off in errors.items()
        ]
    )


def bsds():
    segmentation_median([[[0, 1]]])
    rows = []
    for path in sorted((Path(os.environ["IBCC_DATA"]) / "structured" / "bsds500").glob("*.npz")):
        people = np.load(path)["segmentations"]
        combined, average = [], []
        for held_out, target in enumerate(people):
            rest = np.delete(people, held_out, axis=0)
            combined.append(nmi(segmentation_median(rest).value, target))
            average.append(np.mean([nmi(one, target) for one in rest]))
        seconds = best_time(partial(segmentation_median, people), 1)
        rows.append(
            {
                "image": path.stem,
                "combined": np.mean(combined),
                "average input": np.mean(average),
                "seconds": seconds,
            }
        )
    print_table([*rows, {"image": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}])


def transcribed(alphabet, space, per_item, n_items=300, n_workers=40, junk=0.0, seed=0):
    """Simulated lines, copied with independent slips by workers of varied care. `junk` of them type anything."""
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(alphabet, random.integers(2, 9) if space else 2)) for _ in range(5000)]
    shares = 1 / np.arange(1, len(words) + 1)
    lines = random.choice(words, (n_items, 10), p=shares / shares.sum())
    slips = np.exp(random.normal(-3.3, 0.8, n_workers)).clip(max=0.4)

    def copy(word, slip):
        chances, others = random.random(len(word)) / slip, random.integers(len(alphabet), size=len(word))
        typed = zip(word, chances, others, strict=True)
        return "".join(
            c if p > 1 else ("", alphabet[o], c + alphabet[o])[int(p * 2.999)] for c, p, o in typed
        )

    rows = []
    for item, line in enumerate(lines):
        for worker in random.choice(n_workers, per_item, replace=False):
            kept = (
                [words[random.integers(5000)]]
                if worker < junk * n_workers
                else line[random.random(10) > slips[worker]]
            )
            rows.append((item, worker, space.join(copy(word, slips[worker]) for word in kept)))
    return pd.DataFrame(rows, columns=["item", "worker", "label"]), pd.Series(map(space.join, lines))


LATIN, HAN = list("abcdefghijklmnopqrstuvwxyz"), [chr(0x4E00 + code) for code in range(2000)]


def simulated():
    sets = {
        "typing slips, 3 answers": transcribed(LATIN, " ", 3),
        "typing slips, 5 answers": transcribed(LATIN, " ", 5),
        "5 answers, 30% of workers junk": transcribed(LATIN, " ", 5, junk=0.3),
        "no spaces (by character), 3 answers": transcribed(HAN, "", 3),
    }
    rows = []
    for name, (labels, truth) in sets.items():
        split, join = (list, "".join) if "spaces" in name else (str.split, " ".join)
        found = {"ibcc": Consensus().fit_predict(labels), "ROVER": rover(labels, split, join)}
        rows.append(
            {"simulated": name} | {who: error_rate(texts, truth, split) for who, texts in found.items()}
        )
    print_table(rows)


def scale():
    random = np.random.default_rng(0)
    lines, _ = transcribed(LATIN, " ", 5, n_items=2000)

    def texts(times):
        return pd.concat([lines.assign(item=lines["item"] + 2000 * copy) for copy in range(5 * times)])

    def numbers(times):
        item = np.arange(200_000 * times) // 5
        worker = (item * 7 + np.arange(len(item)) % 5) % 1000
        return pd.DataFrame(
            {"item": item, "worker": worker, "label": item % 97 + random.normal(size=len(item))}
        )

    def one_item(times):
        return transcribed(LATIN, " ", 300 * times, n_items=1, n_workers=300 * times)[0]

    rows = []
    for kind, make in (("text", texts), ("text", one_item), ("number", numbers)):
        for labels in (make(1), make(10)):
            rows.append(
                {
                    "kind": kind,
                    "items": labels["item"].nunique(),
                    "answers": len(labels),
                    "seconds": best_time(partial(Consensus(kind).fit, labels), 2),
                }
            )
    print_table(rows)


PARTS = {
    "speech": speech,
    "rover": against_rover,
    "valence": valence,
    "bsds": bsds,
    "simulated": simulated,
    "scale": scale,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
