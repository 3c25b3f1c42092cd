"""The folder of results, which remembers the files that each command wrote there.

So a new run removes what is left of an earlier one, and nothing that the user put beside it.
"""

import glob
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ibcc.errors import InputError
from ibcc.files import PathLike, staging

RECORD = ".ibcc-files.json"
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|models", re.IGNORECASE)


def written_by(folder: PathLike, command: str) -> list[Path]:
    """The files in `folder` that the last run of this command wrote."""
    return [Path(folder, name) for name, writer in _record(Path(folder)).items() if writer == command]


@contextmanager
def results_folder(folder: PathLike, command: str, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Give a temporary folder whose files replace this command's earlier ones in `folder`, all or none."""
    folder = Path(folder)
    earlier = _record(folder)
    outdated = [name for name, writer in earlier.items() if writer == command]
    with staging(folder, inputs, stale=map(glob.escape, outdated)) as scratch:
        yield scratch
        record_files(
            scratch, command, {name: writer for name, writer in earlier.items() if writer != command}
        )
    for emptied in sorted({parent for name in outdated for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / emptied).rmdir()


def record_files(folder: Path, command: str, others: dict[str, str] | None = None) -> None:
    """Note that this command wrote all that is in `folder`, which makes it a folder of results."""
    written = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    (folder / RECORD).write_text(json.dumps((others or {}) | dict.fromkeys(written, command), indent=1))


def _record(folder: Path) -> dict[str, str]:
    """The command that wrote each file that is still inside the folder."""
    if not (folder / RECORD).is_file():
        return {}
    try:
        listed = dict(json.loads((folder / RECORD).read_bytes()))
        paths = {name: (folder / name).resolve() for name in listed if not Path(name).is_absolute()}
    except (ValueError, TypeError):
        raise InputError(f"{folder / RECORD}, the list of earlier results, is damaged. Delete it.") from None
    inside = folder.resolve()
    record = {
        name: listed[name] for name, path in paths.items() if path.is_file() and path.is_relative_to(inside)
    }
    # A task's subfolder has a list of its own, which is the newer if the task was updated alone.
    for name in [name for name in record if paths[name].name == RECORD and paths[name].parent != inside]:
        task = paths[name].parent
        record |= {
            (task / part).relative_to(inside).as_posix(): writer for part, writer in _record(task).items()
        }
    return record


def safe_names(names: Iterable[object]) -> list[str]:
    """A file name for each text, valid on any system and distinct even where case is ignored."""
    chosen: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", str(name)).strip("_-")[:48] or "unnamed"
        stem += "_" if _RESERVED.fullmatch(stem) else ""
        candidate, number = stem, 1
        while candidate.casefold() in chosen:
            number += 1
            candidate = f"{stem}-{number}"
        chosen[candidate.casefold()] = candidate
    return list(chosen.values())
