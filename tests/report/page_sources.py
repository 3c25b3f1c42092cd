"""Where each number of a page comes from: the file, the row and the column.

`faults_of` walks a page, and gives every number that is not its source rounded once, and every number that
has no source here. A new sentence or column on the page therefore needs a line in `SENTENCES` or `TABLES`.
"""

import json
import re
from functools import cached_property
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np
import pandas as pd

NUMBER = re.compile(r"(?<![\w.])([<>]?)([+-]?\d+(?:,\d{3})*(?:\.(\d+))?)(%?)")
NAME = re.compile(r"""(?<!\w)'(.*?)'(?!\w)|"(.*?)\"""")
# Levels and units that the explanations name.
CONSTANT = re.compile(
    r"95% intervals?|at 95%|95% or more|0.5 is guessing|0.7 doubles|1 is always, and 0|cross 0|1,000 ranks"
    r"|counts as 1|1 is average, and 2|35 may stand for 3-5|[Cc]ommunity \d+"
)
# These tell of the reading, the fitting and the run, which no table records.
SKIPPED = ("convergence", "record", "warnings", "steps", "tree")
# The script fills these. The workers' data is checked here, and the threshold's in a browser.
SKIPPED += ("worker-table", "worker-matrix", "threshold-panel")


class Page(HTMLParser):
    """A page as a tree of elements, and the data of its script."""

    def __init__(self, path):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(path.read_text("utf-8"))
        self.root = self.builder.close()
        self.data = json.loads(self.find("page-data").text)

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "link", "input"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    def find(self, name) -> Element:
        return self.root.find(f".//*[@id='{name}']")


def text(element):
    return "".join(element.itertext()).strip()


def texts(elements):
    return [text(each) for each in elements]


class Files:
    """A task's tables as attributes, with ids and classes as text, and what follows from them by counting."""

    def __init__(self, folder):
        self.folder, self.tables = folder, {}
        # The method that the page's table of classes says it is for.
        self.featured = None
        paths = [*folder.glob("*.parquet"), *folder.glob("communities/*.parquet")]
        # A comparison's tables take the place of those of a fit in the same folder.
        for path in sorted(paths, key=lambda path: path.stem.startswith(("compare_", "metrics"))):
            table = pd.read_parquet(path)
            ids = table.filter(regex="^(item|worker|other|class|true_class|answer|option|label|named)$")
            name = path.stem.removeprefix("compare_").replace("metrics", "accuracy")
            self.tables[name] = table.astype(dict.fromkeys(ids.select_dtypes(exclude="floating"), str))

    def __getattr__(self, name):
        return self.tables[name]

    @cached_property
    def results(self):
        """The task's columns of subjects.parquet, for the subjects that its page covers."""
        if "subjects" in self.tables:
            table = self.subjects
            key = table.filter(regex="_status$").columns[0].removesuffix("_status")
        else:
            table, key = (
                pd.read_parquet(self.folder.parent / "subjects.parquet"),
                self.folder.name.replace("_", "."),
            )
        own = table.rename(columns={key: "result", f"{key}_status": "status", f"{key}_n": "n"})
        own = own[(own["n"] > 0) & (own["status"] != "not applicable")]
        return own.astype({"item": str, "result": str})

    @cached_property
    def people(self):
        return self.tables.get("worker_totals", self.workers)

    @cached_property
    def sizes(self):
        return [self.people["n_labels"].sum(), len(self.people), len(self.results)]

    def having(self, *statuses):
        return self.results["status"].isin(statuses).sum()

    @cached_property
    def settled(self):
        judged = self.having("settled", "open")
        return [self.having("settled"), judged, self.having("settled") / max(judged, 1)]

    @cached_property
    def pooled(self):
        table = self.confusion.groupby(["true_class", "answer"], as_index=False)["count"].sum()
        return table.assign(share=table["count"] / table.groupby("true_class")["count"].transform("sum"))

    @cached_property
    def found(self):
        """The subjects that hold each species or option."""
        return self.tables.get("species", self.tables.get("options")).set_index("option")["found"]

    @cached_property
    def classes(self):
        sums = pd.crosstab(self.results["result"], self.results["status"], dropna=False)
        return sums.assign(n=sums.sum(axis=1)).rename_axis("class").reset_index()

    @cached_property
    def named_rates(self):
        right = self.species.assign(share=self.species["named"], named=self.species["option"])
        return pd.concat([self.confusion, right]).set_index(["option", "named"])["share"]

    def method(self, name=None):
        """A row of the table of methods, by default the cross-validated one of the fit."""
        table = self.accuracy.set_index("method")
        return table.loc[name or next(iter(table.index[table["cross_validated"]]), table.index[0])]


def tally(files, names, shown):
    counted, gold = files.results["result"].value_counts(), files.having("gold")
    return [*files.sizes, *[gold] * bool(gold), *counted[names]]


def estimates(files, names, shown):
    rows = files.counts.set_index("class").loc[names, ["estimate", "share", "low", "high"]]
    n_rarer = len(files.counts) - len(names)
    return [len(files.results), *rows.dropna(axis=1).to_numpy().ravel(), *[n_rarer] * bool(n_rarer)]


def against_voting(files, names, shown):
    own, vote = files.method(), files.method("vote")
    gain = own[["auc_vs_vote", "auc_vs_vote_low", "auc_vs_vote_high"]]
    return [files.having("gold"), own["auc"], vote["auc"], *gain, own["accuracy"], vote["accuracy"]]


def verdict(files, names, shown):
    own = files.accuracy.iloc[0]
    gain = own[["auc_vs_vote_low", "auc_vs_vote_high"]]
    return [files.having("gold"), len(files.counts), own["auc"], files.method("vote")["auc"], *gain]


def in_points(files):
    table = files.accuracy
    return table.assign(**100 * table.filter(like="vs_vote")), ["task", "method"]


def whole_verdict(files, names, shown):
    own, vote = in_points(files)[0].query("task == 'whole subject'").itertuples()
    return [own.n_gold, own.accuracy, vote.accuracy, own.accuracy_vs_vote_low, own.accuracy_vs_vote_high]


def survey_sizes(files, names, shown):
    n_empty = (files.results["result"] == "(nothing)").sum()
    return [*files.sizes, n_empty, (files.found > 0).sum(), len(files.results) - n_empty]


def mark_sizes(files, names, shown):
    marks = files.marks
    return [marks["n_marked"].sum(), len(files.results), marks["found"].sum(), (marks["found"] == 0).sum()]


def against_expert(files, names, shown):
    return [files.having("gold"), *files.accuracy.loc[0, ["precision", "recall"]], *files.accuracy["f1"]]


def listed(reason):
    def sizes(files, names, shown):
        size = len(files.review) if reason is None else (files.review["reason"] == reason).sum()
        most = 50 if reason is None else 10
        return [most, size] if size > most else [size]

    return sizes


def ungrouped(files, names, shown):
    table = files.communities
    return [table["community"].isna().sum(), max(20, 3 * len(files.counts))]


def unrecorded(files, names, shown):
    """Figures that no table holds. The tests of their kind check them."""
    return shown


# By words that only this sentence has: its numbers in order, from the files and the names that it quotes.
SENTENCES = {
    # No table holds the rows that were left out, but the sum must come out.
    "rows read": lambda f, names, shown: [sum(shown[1:]), *shown[1:]],
    r"the model \(\S+\) labels": tally,
    r"the model \(\S+\) finds": survey_sizes,
    r"the model \(\S+\) judges": lambda f, names, _: [
        *f.sizes,
        len(f.found),
        (f.found > 0).sum(),
        *f.found[names],
    ],
    "^The commonest:": lambda f, names, _: f.found[names],
    "would gain from more labels": lambda f, *_: [*f.settled, f.having("open")],
    "are settled, with a probability": lambda f, *_: f.settled,
    "(is|are) agreed": lambda f, *_: [*f.sizes, f.settled[0], f.settled[2], f.having("open")],
    "have only one label": lambda f, *_: [(f.results["n"] == 1).mean()],
    "of the settled labels are wrong": lambda f, *_: f.settled_error.iloc[0],
    "there are an estimated": estimates,
    "at ranking them": against_voting,
    "^Fitted without gold": verdict,
    "wholly right": whole_verdict,
    "^Too few of the|^Each method is scored": lambda f, *_: [f.having("gold")],
    "most often confused": lambda f, *_: [f.confused_pairs["subjects"].max()],
    "guessed or gave one answer|flagged, and given": lambda f, *_: [f.people["flag"].count()],
    "other candidates? rejected": mark_sizes,
    "settled, and .* open": lambda f, *_: [f.having("settled"), f.having("open")],
    "^The usual worker misses": lambda f, *_: f.workers[["miss_rate", "false_marks"]].median(),
    "^On the expert's": against_expert,
    "word by word on|two answers match on|wrote on": lambda f, *_: f.support.set_index("support")[
        "items"
    ].filter(["no match", "one answer", "word by word"]),
    r"^Least agreed \(": listed(None),
    r"^Least certain \(": listed("uncertain"),
    r"overrules the vote \(": listed("overrules the vote"),
    r"crowd disputes \(": listed("disputed gold"),
    "with fewer than": ungrouped,
    "form one community": lambda *arguments: ungrouped(*arguments)[1:],
    "busiest workers. Fusion": lambda f, *_: [min((f.workers["n_labels"] >= 10).sum(), 30)],
    "sampled gold item": lambda f, *_: [f.counts["n_checked"].sum()],
    "^Before it saw any gold|^By AUC on held-out gold|lie within": unrecorded,
}

TILES = {
    "labels used": lambda f: f.sizes[0],
    "workers": lambda f: f.sizes[1],
    "items": lambda f: f.sizes[2],
    "settled": lambda f: f.settled[2],
    "subjects": lambda f: len(f.subjects),
    "classifications": lambda f: f.subjects["n_classifications"].sum(),
}


def mistakes(files):
    if "confused_pairs" in files.tables:
        return files.confused_pairs, ["one", "other"]
    if "confused_options" in files.tables:
        return files.confused_options.rename(columns={"ticks": "count"}), ["option", "ticked"]
    return files.pooled, ["true_class", "answer"]


_INTERVAL = {"95% interval, from": "low", "to": "high", "Shared items": "n_items"}
_RANKING = {"AUC": "auc", "Average precision": "average_precision"}
_TICKS = {"Ticked when present": "sensitivity", "Ticks upheld": "upheld"}
# By a table's title: its file with the columns that name a row, and the file's column for each heading.
TABLES = {
    "Counts": (
        lambda f: (f.counts, ["class"]),
        {
            "Estimate": "estimate",
            "95% interval from": "low",
            "to": "high",
            "Share": "share",
            "Checked": "n_checked",
        },
    ),
    "Lists": (
        lambda f: (f.items.dropna(subset="rank"), ["rank"]),
        {"Purity": "purity", "Completeness": "completeness"},
    ),
    "Classes": (lambda f: (f.classes, ["class"]), {"Labelled": "n", "Gold": "gold", "Unsettled": "open"}),
    "Methods": (
        lambda f: (f.accuracy, ["method"]),
        _RANKING
        | {"Gain over voting": "auc_vs_vote", "Accuracy": "accuracy"}
        | {"Log-loss": "log_loss", "Brier score": "brier", "Seconds": "seconds"},
    ),
    "Methods by task": (
        in_points,
        {"Gold subjects": "n_gold", "Right": "accuracy", "Points over voting": "accuracy_vs_vote"},
    ),
    "Each class against the rest": (
        lambda f: (f.accuracy_by_class[f.accuracy_by_class["method"] == f.featured], ["class"]),
        _RANKING | {"Gold items": "n_gold"},
    ),
    "Most confused": (mistakes, {"Labels": "count", "Share of the row": "share", "Subjects": "subjects"}),
    "Agreement": (
        lambda f: (f.agreement, ["measure"]),
        _INTERVAL | {"Value": "value", "Workers": "n_workers"},
    ),
    "Pairs": (
        lambda f: (f.agreement_pairs, ["worker", "other"]),
        _INTERVAL | {"Cohen's kappa": "kappa", "Same answer": "same"},
    ),
    "Species": (
        lambda f: (f.species, ["option"]),
        {
            "Subjects with it": "found",
            "In doubt": "in_doubt",
            "Ticks": "ticks",
            "Named when present": "named",
        },
    ),
    "Options": (
        lambda f: (f.options, ["option"]),
        _TICKS
        | {
            "Items with it": "found",
            "Unsettled either way": "unsettled",
            "Ticks": "ticks",
            "AUC on gold": "auc",
        },
    ),
    "Support": (lambda f: (f.support, ["support"]), {"Items": "items"}),
    "Scores": (
        lambda f: (f.accuracy, ["method"]),
        {"Precision": "precision", "Recall": "recall", "F1": "f1", "Error of a count": "count_error"},
    ),
}
WORKERS = _TICKS | {
    "Labels": "n_labels",
    "Animals checked": "animals",
    "Marks": "n_marks",
    "Misses": "miss_rate",
}
WORKERS |= {"Misses on gold": "gold_miss_rate", "False marks on gold": "gold_false_marks"}


def worker_column(title):
    if on_class := re.fullmatch("On '(.*)'", title):
        return f"sensitivity_{on_class[1]}"
    return WORKERS.get(title, title.lower().replace(" ", "_"))


def numbers_in(words):
    return NUMBER.findall(CONSTANT.sub("", NAME.sub("", words)))


def is_rounded(number, value):
    bound, digits, decimals, percent = number
    shown, value = float(digits.replace(",", "")), value * (100 if percent else 1)
    if bound:
        step = 10.0 ** -len(decimals)
        return value < shown == step if bound == "<" else value > shown == 100 - step
    return abs(value - shown) <= 0.5 * 10.0 ** -len(decimals) + 1e-9


class Check:
    """The faults of one page."""

    def __init__(self, page, files):
        self.page, self.files, self.faults = page, files, []
        # The community whose name the walk passed last.
        self.community = None
        for section in page.root.iter("section"):
            self.walk(section)
        if "workers" in page.data:
            self.workers(page.data["workers"])

    def compare(self, words, values):
        numbers, values = numbers_in(words), [value for value in values if not pd.isna(value)]
        if len(numbers) != len(values) or not all(map(is_rounded, numbers, values)):
            self.faults.append((words, values))

    def walk(self, element):
        kind = element.get("class")
        if kind in SKIPPED or element.get("id") in SKIPPED:
            return
        if kind == "tiles":
            for caption, figure in map(texts, element):
                self.compare(figure, [TILES[caption](self.files)])
        elif kind == "case":
            self.case(element)
        elif element.get("role") == "group":
            self.table(element.get("aria-label"), element[0])
        elif element.tag in ("li", "p", "h3", "h4", "summary", "figcaption", "dd"):
            self.sentence(text(element))
        else:
            for child in element:
                if found := re.fullmatch(r"Community (\d+)", text(child)):
                    self.community = int(found[1])
                if found := re.fullmatch("Each class against the rest, for (.*)", text(child)):
                    self.files.featured = found[1]
                self.walk(child)

    def sentence(self, words):
        if not (numbers := numbers_in(words)) or words.startswith("Read items from"):
            return
        if re.match(r"[\d,]+ workers?, [\d,]+ labels?: ", words):
            row = self.files.descriptions.set_index("community").loc[self.community]
            return self.compare(words.removesuffix(row["description"]), row[["workers", "labels"]])
        if image := re.match(r"(\S+): (\d+ objects?.*)", words):
            row = self.files.results.set_index("item").loc[image[1]]
            ends = self.files.review.query("item == @image[1]")[["low", "high"]].to_numpy().ravel()
            return self.compare(image[2], [float(row["result"]), *ends])
        source = next((SENTENCES[key] for key in SENTENCES if re.search(key, words)), lambda *_: [])
        names = ["".join(each) for each in NAME.findall(words)]
        shown = [
            float(digits.replace(",", "")) / (100 if percent else 1) for _, digits, _, percent in numbers
        ]
        self.compare(words, source(self.files, names, shown))

    def table(self, title, table):
        headings, rows = texts(table.find("thead/tr")), [texts(row) for row in table.find("tbody")]
        if "matrix" in table.get("class", ""):
            return self.matrix(title, headings[1:], rows)
        if title == "Tasks":
            return self.tasks(headings[2:], rows)
        source, columns = TABLES[title]
        frame, keys = source(self.files)
        by_name = {tuple(str(row[key]) for key in keys): row for row in frame.to_dict("records")}
        is_number = [cell.get("class") == "number" for cell in table.find("thead/tr")]
        for row in rows:
            values = by_name[tuple(row[: len(keys)])]
            for at in range(len(keys), len(row)):
                if headings[at] == "95% interval" and row[at]:
                    self.compare(
                        row[at], [values[columns[headings[at - 1]] + end] for end in ("_low", "_high")]
                    )
                elif is_number[at] and row[at]:
                    self.compare(row[at], [values.get(columns[headings[at]], 0)])

    def matrix(self, corner, answers, rows):
        files, community = self.files, self.community
        if corner.startswith("present"):
            shares = files.named_rates
        elif community:
            shares = files.prototypes.set_index(["community", "true_class", "answer"])["probability"][
                community
            ]
        else:
            shares = files.pooled.set_index(["true_class", "answer"])["share"]
        for name, *cells in rows:
            for answer, cell in zip(answers, cells, strict=True):
                self.compare(cell, [shares.get((name, answer), 0)])

    def tasks(self, statuses, rows):
        for title, _, *cells in rows:
            key, subjects = title.removeprefix("Task ").split(":")[0], self.files.subjects
            status = subjects[f"{key}_status"].astype(str)
            status = status.mask((status == "open") & (subjects[f"{key}_n"] == 0), "open, with no answer")
            self.compare(" ".join(cells), [(status == name.lower()).sum() for name in statuses])

    def case(self, element):
        item = text(element[0][0])
        words = text(element[0]).removeprefix(item).strip()
        row, said = (table[table["item"] == item] for table in (self.files.review, self.files.review_labels))
        if "option" in said:
            option, words = words.split(": ", 1)
            row, said = (table[table["option"] == option] for table in (row, said))
        if "probability" in row:
            reasons = {"the gold says": "disputed gold", "most votes": "overrules the vote", "": "uncertain"}
            reason = next(reasons[key] for key in reasons if key in words)
            self.compare(words, [*row["probability"][row["reason"] == reason], len(said)])
        elif "support" in row:
            self.compare(words.removeprefix(f"{row['label'].iloc[0]}: {row['support'].iloc[0]}"), [len(said)])
        else:
            self.compare(words, [float(row["label"].iloc[0]), row["agreement"].iloc[0], len(said)])
        if "weight" in said:
            weights = said.set_index("worker")["weight"]
            for worker, *_, weight in map(texts, element.iterfind(".//tbody/tr")):
                self.compare(weight, [weights[worker]])

    def workers(self, data):
        people = self.files.people.set_index("worker")
        if "communities" in self.files.tables:
            people = people.join(self.files.communities.set_index("worker")["community"])
        columns = [worker_column(title) for title in texts(self.page.find("worker-table").iter("th"))]
        for row, detail in zip(data["rows"], data["details"], strict=True):
            own = people.loc[row[0]]
            for column, cell, ranks in zip(columns, row, data["ranks"], strict=True):
                if ranks is not None:
                    self.compare(cell, [own[column]])
            self.worker(row[0], own, detail)
        for column, ranks in zip(columns, data["ranks"], strict=True):
            if ranks is not None:
                in_order = people[column][[row[0] for row in data["rows"]]].iloc[np.argsort(ranks)].dropna()
                assert in_order.is_monotonic_increasing, column

    def worker(self, name, own, detail):
        note = detail["note"].replace(str(own.get("flag_reason")), "")
        if not pd.isna(community := own.get("community")):
            note = note.replace(self.files.descriptions.set_index("community")["description"][community], "")
        self.compare(
            note,
            own.filter(["accuracy", "accuracy_low", "accuracy_high", "accuracy_before", "accuracy_after"]),
        )
        if "matrix" in detail:
            entries = self.files.confusion.query("worker == @name")[["probability", "low", "high", "count"]]
            for (_, *words), values in zip(detail["matrix"], entries.to_numpy(), strict=True):
                self.compare(" ".join(words).replace("–", "% "), values)


def faults_of(path):
    """Each sentence or cell of a page that the files do not bear out, with the values that they give."""
    page = Page(path)
    if page.find("tasks") is not None:
        # An index repeats the findings of the tasks, which are checked on their own pages.
        findings, tasks = page.find("findings"), map(Page, path.parent.glob("*/report.html"))
        known = {text(each) for task in tasks for each in task.find("findings").iter("li")}
        for words in texts(findings.iterfind("ul[@class='findings']/li")):
            assert not numbers_in(words) or re.sub("^(Every task|Tasks? [^:]*): ", "", words) in known
        findings.clear()
    return Check(page, Files(path.parent)).faults
