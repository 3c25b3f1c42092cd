"""Starting up: what gets imported, and installs where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ibcc


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options)


@pytest.mark.parametrize("action", ["import ibcc", "from ibcc.cli import main; main(['--help'])"])
def test_help_and_import_load_nothing_heavy(action):
    heavy = "{'numba', 'pandas', 'numpy', 'polars'}"
    assert python(f"import sys; {action}; print({heavy} & set(sys.modules))").stdout.endswith("set()\n")


def test_a_read_only_install_with_a_read_only_home_fits_and_says_that_it_compiles(tmp_path):
    package = tmp_path / "site" / "ibcc"
    shutil.copytree(Path(ibcc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not bind root, but no one can make a folder where a file is.
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    done = python(
        "import ibcc; print(ibcc.__file__);"
        "labels = ibcc.Labels.from_arrays([1, 1, 2, 2], list('abab'), ['no', 'no', 'yes', 'yes']);"
        "print(ibcc.IBCC('vb').fit_predict(labels).tolist())",
        env=env | {"HOME": str(tmp_path / "home")},
        cwd=package.parent,
    )
    assert done.stdout.splitlines() == [str(package / "__init__.py"), "['no', 'yes']"]
    assert done.stderr.count("Compiling") == 1


def test_a_change_to_an_inlined_helper_alone_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "ibcc"
    shutil.copytree(Path(ibcc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "outer.py").write_text(
        "from ibcc.inner import helper\nfrom ibcc.kernels.compile import kernel\n"
        "@kernel\ndef loop():\n    return helper()\n"
    )
    runs = []
    for value in (1, 1, 200):
        (package / "inner.py").write_text(
            f"from ibcc.kernels.compile import inlined\n@inlined\ndef helper():\n    return {value}\n"
        )
        done = python("from ibcc.outer import loop; print(loop())", cwd=tmp_path)
        runs.append((int(done.stdout), "Compiling" in done.stderr))
    assert runs == [(1, True), (1, False), (200, True)]
