"""Public names that load their module on first use, so that importing a package costs nothing."""

import ast
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def exports(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return a package's `__getattr__`, `__dir__` and `__all__`, for the names that its file imports relatively.

    Those imports stand under `if TYPE_CHECKING`, so that editors and the running program read one list.
    """
    home = {
        alias.name: "." * node.level + (node.module or "")
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }

    def find(name: str) -> Any:
        if name not in home:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(home[name] + name * (home[name] == "."), package)
        value = getattr(module, name) if home[name] != "." else module
        setattr(sys.modules[package], name, value)
        return value

    return find, lambda: sorted(home), sorted(home)
