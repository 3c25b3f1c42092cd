"""The folder of results, which remembers the files that each command wrote there.

So a run replaces what is left of an earlier one, and never a file that the user put beside it.
"""

import glob
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ibcc.errors import InputError, listing, notify
from ibcc.files import PathLike, refuse_inputs, staging

RECORD, LOCK, MODEL = ".ibcc-files.json", ".ibcc-lock", "model.ibcc"
_FORMAT = 2
# The files of these commands name no worker.
_NAMELESS = ("audit", "predict", "replay")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|models", re.IGNORECASE)

Record = dict[str, dict[str, Any]]
"""By file, the `command` that wrote it and whether it is `anonymous`."""
Stamps = dict[Path, tuple[int, int] | None]


class Folder:
    """A folder of results, which need not exist yet."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    @classmethod
    def of(cls, results: PathLike) -> "Folder":
        """A folder of results itself, or the one that a model's file lies in."""
        folder = cls(results)
        return folder if folder.path.is_dir() else cls(folder.path.parent)

    def written_by(self, command: str) -> list[str]:
        """The files that the last run of this command wrote."""
        return [name for name, entry in self._record().items() if entry["command"] == command]

    def models(self) -> list[Path]:
        """The saved models, in the order of their tasks."""
        recorded = [self.path / name for name in self.written_by("fit") if name.endswith(".ibcc")]
        patterns = ("*.ibcc", "models/*.ibcc")
        return recorded or sorted(path for pattern in patterns for path in self.path.glob(pattern))

    def parent(self) -> "Folder | None":
        """The folder of the whole project, if this is the subfolder of one of its tasks."""
        own = self.path.resolve()
        parent = Folder(own.parent)
        return parent if any(name.startswith(f"{own.name}/") for name in parent.written_by("fit")) else None

    def check(self, names: Iterable[str], inputs: Iterable[PathLike | None] = ()) -> None:
        """Raise if writing these files would replace an input or one of the user's own. Call it before a long fit."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder for the results.")
        names, record = list(names), self._record()
        refuse_inputs([self.path / name for name in names], [Path(one).expanduser() for one in inputs if one])
        if foreign := [name for name in names if name not in record and (self.path / name).exists()]:
            raise InputError(
                f"{self.path} holds {listing(foreign)}, which ibcc did not write and would replace. "
                "Move that away, or choose another --out."
            )

    def refuse_names_within(self) -> None:
        """Raise if a subfolder holds results of its own that may name workers. They are not this folder's to remove."""
        own = self._record()
        for inner in (path.parent for depth in ("*", "*/*") for path in self.path.glob(f"{depth}/{RECORD}")):
            prefix = inner.relative_to(self.path).as_posix()
            record = Folder(inner)._record()
            if any(
                not entry["anonymous"] and f"{prefix}/{name}" not in own for name, entry in record.items()
            ):
                raise InputError(
                    f"{inner} holds results that may name workers, and would lie among the anonymous ones. "
                    "Move it away, or choose another --out."
                )

    @contextmanager
    def writing(
        self, command: str, anonymous: bool, inputs: Iterable[PathLike] = (), seen: Stamps | None = None
    ) -> Iterator[Path]:
        """Give a temporary folder whose files replace this command's earlier ones, all or none.

        Runs on one folder take turns. `seen` holds the models that this run began from, as they were then.
        """
        from filelock import FileLock

        self.check([])
        self.path.mkdir(parents=True, exist_ok=True)
        inputs, seen = list(inputs), seen or {}
        with FileLock(self.path / LOCK):
            own = {path: stamp for path, stamp in seen.items() if path.is_relative_to(self.path.resolve())}
            if stamps(own) != own:
                raise InputError(
                    f"Another run changed {self.path} meanwhile, and nothing was written. Try again."
                )
            earlier = self._record()
            outdated = self._outdated(earlier, command, anonymous)
            with staging(self.path, inputs, stale=map(glob.escape, outdated)) as scratch:
                yield scratch
                record = {name: entry for name, entry in earlier.items() if name not in outdated}
                displaced = self._share_names(scratch, command, record)
                names = _files_in(scratch)
                self.check((name for name in names if (self.path / name).resolve() not in own), inputs)
                entry = {"command": command, "anonymous": anonymous or command in _NAMELESS}
                _write_records(scratch, record | dict.fromkeys(names, entry) | displaced)
        subfolders = {parent for name in outdated for parent in Path(name).parents[:-1]}
        for subfolder in sorted(subfolders, reverse=True):
            with suppress(OSError):  # It is not empty.
                (self.path / subfolder).rmdir()

    def stamps_to_come(self, scratch: Path) -> Stamps:
        """The stamps that the models in the folder of `writing` will have here. Moving a file keeps its stamp."""
        written = stamps(scratch.rglob(MODEL))
        return {self.path.resolve() / path.relative_to(scratch.resolve()): written[path] for path in written}

    def _share_names(self, scratch: Path, command: str, others: Record) -> Record:
        """Keep the `others` commands' files from being replaced, and return the entries of those that must move.

        Where two commands write a file of one name, a fit keeps it, and the other's gets its command in front.
        """
        displaced = {}
        for name in sorted(others.keys() & _files_in(scratch)):
            if command == "fit":
                new_name = _prefixed(name, others[name]["command"])
                shutil.copyfile(self.path / name, scratch / new_name)
                displaced[new_name] = others[name]
                notify(f"The {name} that `ibcc {others[name]['command']}` wrote is kept as {new_name}.")
            elif Path(name).stem in ("items", "subjects"):
                raise InputError(
                    f"{self.path} holds a fit, whose tables would be lost. Choose another --out."
                )
            else:
                (scratch / name).rename(scratch / _prefixed(name, command))
        return displaced

    def _outdated(self, record: Record, command: str, anonymous: bool) -> list[str]:
        """The files that go: this command's own and, before an anonymous fit, any that may name workers."""
        holds_anonymous = any(entry["command"] == "fit" and entry["anonymous"] for entry in record.values())
        if holds_anonymous and not anonymous and command not in ("fit", "demo", *_NAMELESS):
            raise InputError(
                f"{self.path} holds anonymous results. Pass --anonymise, or choose another --out."
            )
        outdated = [name for name, entry in record.items() if entry["command"] == command]
        if command == "fit" and anonymous:
            named = [
                name for name, entry in record.items() if not entry["anonymous"] and name not in outdated
            ]
            if named:
                notify(f"Earlier results that may name workers are removed: {listing(named)}.")
            outdated += named
        return [*outdated, *(f"{folder}/{RECORD}" for folder in _subfolders(outdated))]

    def _record(self) -> Record:
        """The entry of each file that is still inside the folder."""
        if not (self.path / RECORD).is_file():
            return {}
        try:
            listed = json.loads((self.path / RECORD).read_bytes())
            record = _entries(listed)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"{self.path / RECORD}, the list of earlier results, is damaged or from a newer ibcc. "
                "Upgrade ibcc, or choose another --out."
            ) from None
        inside = self.path.resolve()
        paths = {name: (self.path / name).resolve() for name in record if not Path(name).is_absolute()}
        within = [
            name
            for name, path in paths.items()
            if path.is_relative_to(inside) and ".." not in Path(name).parts
        ]
        record = {
            name: record[name] for name in within if paths[name].is_file() and paths[name].name != RECORD
        }
        # A task's subfolder has a list of its own, with what was written to it alone.
        for task in _subfolders(within):
            record |= {f"{task}/{name}": entry for name, entry in Folder(self.path / task)._record().items()}
        return record


def stamps(paths: Iterable[Path]) -> Stamps:
    """For each file, something that changes whenever it is replaced."""
    found = {path.resolve(): path.stat() if path.exists() else None for path in paths}
    return {path: status and (status.st_ino, status.st_mtime_ns) for path, status in found.items()}


def _entries(listed: Mapping[str, Any]) -> Record:
    """The files of a record in any format. Format 1 gave only each file's command."""
    if "format" not in listed:
        return {
            name: {"command": command, "anonymous": command in _NAMELESS} for name, command in listed.items()
        }
    if listed["format"] > _FORMAT:
        raise ValueError
    return {
        name: {key: entry[key] for key in ("command", "anonymous")} for name, entry in listed["files"].items()
    }


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _prefixed(name: str, command: str) -> str:
    return Path(name).with_name(f"{command}_{Path(name).name}").as_posix()


def _subfolders(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.partition("/")[0] for name in names if "/" in name))


def _write_records(folder: Path, record: Record) -> None:
    """Each new subfolder gets its part too, so that a task's results can be copied away and used alone."""
    (folder / RECORD).write_text(json.dumps({"format": _FORMAT, "files": record}, indent=1))
    for task in _subfolders(record):
        if (folder / task / MODEL).exists():
            own = {name: entry for name, entry in record.items() if name.startswith(f"{task}/")}
            _write_records(folder / task, {name.partition("/")[2]: entry for name, entry in own.items()})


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
