"""`ibcc demo`."""

import shlex
from pathlib import Path

import ibcc
from ibcc.cli import console
from ibcc.cli.fitting import show_comparison
from ibcc.cli.options import OutputFlags, Seed, given

EXPORT, GOLD = "simulated-export.csv", "simulated-gold.csv"


def demo(
    *,
    out: Path = Path("ibcc-demo"),
    output: OutputFlags | None = None,
    no_report: bool = False,
    seed: Seed = 0,
) -> None:
    """Fit and compare on a simulated supernova search, offline.

    Parameters
    ----------
    out
        The folder for the simulated export and its results.
    no_report
        Skip report.html.
    seed
        Seed of the simulation.
    """
    from ibcc.project.anonymise import anonymise
    from ibcc.project.folder import Folder

    console.tell("A simulated supernova search: volunteers of five kinds score each candidate -1, 1 or 3.")
    search = ibcc.supernova_search(seed, n_items=2000, n_workers=120, labels_per_item=(3, 8))
    project = ibcc.Project(answer_map=search.answer_map, report=not no_report, **given(output))
    anonymous = project.settings.anonymise
    with Folder(out).writing("demo", anonymous) as folder:
        question = "How likely is this simulated candidate to be a supernova?"
        labels = anonymise(search.labels) if anonymous else search.labels
        ibcc.write_zooniverse_export(labels, folder / EXPORT, question=question)
        search.gold(0.3, seed or 0).rename("truth").to_csv(folder / GOLD)
    comparison = project.fit(out / EXPORT, out / GOLD).compare()
    written = [EXPORT, GOLD, *project.save(out, console.arguments())]
    written += project.save_comparison(comparison, out, console.arguments())
    console.tell(project.summary())
    console.say("\nMethods compared on the simulated gold:")
    show_comparison(comparison)
    console.list_files(out, written)
    pairs = ",".join(f"{answer}={name}" for answer, name in (search.answer_map or {}).items())
    words = ["ibcc", "fit", str(out / EXPORT), "--gold", str(out / GOLD), f"--answer-map={pairs}"]
    console.say(
        f"\nThe same fit, as you would run it on an export of your own:\n  {shlex.join(words)} --out results"
    )
