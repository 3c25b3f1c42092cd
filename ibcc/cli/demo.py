"""`ibcc demo`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ibcc.cli import console, fitting
from ibcc.cli.compare import show_comparison
from ibcc.cli.options import ReportOptions, Seed

EXPORT, GOLD = "simulated-export.csv", "simulated-gold.csv"


def demo(
    *,
    out: Path = Path("ibcc-demo"),
    format: Literal["csv", "parquet"] = "csv",
    anonymise: Annotated[bool, Parameter(alias="--anonymize")] = False,
    no_report: bool = False,
    seed: Seed = 0,
) -> None:
    """Fit and compare on a simulated supernova search, offline.

    Parameters
    ----------
    out
        The folder for the simulated export and its results.
    format
        The format of the tables of results.
    anonymise
        Replace workers' names in every output.
    no_report
        Skip report.html.
    seed
        Seed of the simulation.
    """
    from ibcc.data.export_writer import write_zooniverse_export
    from ibcc.data.simulate import supernova_search
    from ibcc.data.tables import write_table
    from ibcc.evaluation.compare import compare
    from ibcc.models.methods import DEFAULT_METHOD, make_method
    from ibcc.project.fitted import Fitted
    from ibcc.project.folder import results_folder
    from ibcc.project.results import write_comparison, write_fit
    from ibcc.readers.reading import read_labels

    output = ReportOptions(out=out, format=format, anonymise=anonymise, no_report=no_report)
    fitting.protect([], output, [])
    written = fitting.settings_for(output)
    fitting.tell(["A simulated supernova search: volunteers of five kinds score each candidate -1, 1 or 3."])
    search = supernova_search(seed, n_items=2000, n_workers=120, labels_per_item=(3, 8))
    gold, meaning = search.gold(0.3, seed or 0), search.answer_map or {}
    with results_folder(out, "fit") as folder:
        question = "How likely is this simulated candidate to be a supernova?"
        write_zooniverse_export(output.disguise(search.labels), folder / EXPORT, question=question)
        write_table(gold.rename("truth").to_frame(), folder / GOLD)
        labels = replace(read_labels(folder / EXPORT), sources=(Path(EXPORT),))
        comparison = compare(labels, gold, answer_map=meaning)
        fitted = Fitted(
            make_method(DEFAULT_METHOD, answer_map=meaning).fit(labels, gold), comparison=comparison
        )
        write_fit(fitted, folder, written, compared=True)
        write_comparison(comparison, folder, written)
    fitting.summarise([[fitted]], explain=False)
    console.say("Methods compared on the simulated gold:")
    show_comparison(comparison)
    fitting.list_files(out, "fit")
    pairs = ",".join(f"{answer}={name}" for answer, name in meaning.items())
    console.say("\nThe same fit, as you would run it on an export of your own:")
    console.say(
        "  "
        + shlex.join(
            [
                "ibcc",
                "fit",
                str(out / EXPORT),
                "--gold",
                str(out / GOLD),
                f"--answer-map={pairs}",
                "--out",
                "results",
            ]
        )
    )
