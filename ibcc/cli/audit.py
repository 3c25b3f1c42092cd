"""`ibcc audit`."""

import shlex
from pathlib import Path

import ibcc
from ibcc.cli.console import list_files, say, tell
from ibcc.cli.options import Seed, Several
from ibcc.kinds.settings import split_list
from ibcc.project.folder import Folder


def audit(results: Path, /, *, n: int = 100, task: Several = None, seed: Seed = 0) -> None:
    """Pick the items whose true classes would teach most, and write audit.csv for an expert to fill in.

    Parameters
    ----------
    results
        A folder that `ibcc fit` wrote, one task's subfolder, or a model.ibcc.
    n
        How many items to pick, for each task.
    task
        The tasks to audit. By default, all that have classes.
    seed
        Seed of the draw.
    """
    folder = Folder.of(results)
    sheet = ibcc.Project.load(results).audit(n, task=split_list(task), seed=seed, out=folder.path)
    written = folder.written_by("audit")
    tell(sheet.attrs["summary"])
    list_files(folder.path, written)
    say("\nWhen it is filled in, in whole or in part:")
    for name in written:
        say(f"  {shlex.join(['ibcc', 'update', str(results), '--gold', str(folder.path / name)])}")
