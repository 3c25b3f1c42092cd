"""`ibcc demo`."""

import shlex
from pathlib import Path

import ibcc
from ibcc.cli import console
from ibcc.cli.compare import show_comparison
from ibcc.cli.options import OutputFlags, Seed, given

EXPORT, GOLD, AUDIT = "simulated-export.csv", "simulated-gold.csv", "simulated-audit.csv"
SOUGHT = "supernova"


def demo(
    *,
    out: Path = Path("ibcc-demo"),
    output: OutputFlags | None = None,
    no_report: bool = False,
    seed: Seed = 0,
) -> None:
    """Fit, audit, count and compare on a simulated supernova search, offline.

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
        first = project.fit(folder / EXPORT).counts_.loc[SOUGHT, "estimate"]
        sheet = project.audit(100, seed=seed)
        console.tell(f"The labels alone suggest {first:,.0f} supernovae. Nothing has checked that.")
        console.tell(sheet.attrs["summary"])
        # The simulation stands in for the expert.
        sheet.assign(truth=search.truth[sheet["item"]].to_numpy()).to_csv(folder / AUDIT, index=False)
    project.fit(out / EXPORT, out / AUDIT)
    written = [EXPORT, GOLD, AUDIT, *project.save(out, console.arguments())]
    console.say("\nWith the simulated expert's answers:")
    console.tell(project.summary())
    console.tell(f"\nThe simulation holds {(search.truth == SOUGHT).sum():,} supernovae.")
    comparison = project.read(out / EXPORT, out / GOLD).compare()
    compared = project.save_comparison(comparison, out / "compare", console.arguments())
    console.say("\nMethods compared on the simulated gold:")
    show_comparison(comparison)
    console.list_files(out / "compare", compared)
    console.list_files(out, written)
    pairs = ",".join(f"{answer}={name}" for answer, name in (search.answer_map or {}).items())
    words = ["ibcc", "fit", str(out / EXPORT), "--gold", str(out / AUDIT), f"--answer-map={pairs}"]
    console.say(
        f"\nThe same fit, as you would run it on an export of your own:\n  {shlex.join(words)} --out results"
    )
