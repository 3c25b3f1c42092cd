import signal
import subprocess
import sys

import pytest

import ibcc
from ibcc.cli import INTERRUPTED, main

# The command waits where it is told to, so that the signal's place does not depend on timing.
PAUSED_COMMAND = """
import importlib, signal, sys, time
from ibcc.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
module, name = importlib.import_module(sys.argv[1]), sys.argv[2]
original = getattr(module, name)

def pause(*arguments, **options):
    original(*arguments, **options)
    print("paused", flush=True)
    for _ in range(3000):
        time.sleep(0.02)

setattr(module, name, pause)
sys.exit(main(sys.argv[3:]))
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
@pytest.mark.parametrize(
    "place",
    [("ibcc.models.vb", "alternate"), ("ibcc.kinds.choice", "confusion_table")],
    ids=["while fitting", "with some files written"],
)
def test_ctrl_c_stops_a_fit_and_leaves_earlier_results_whole(tmp_path, place):
    command = ["fit", "--method", "vb", "--no-report", "--out", str(tmp_path / "results")]
    for seed in (0, 1):
        ibcc.simulate(200, 10, seed=seed).frame.to_csv(tmp_path / f"{seed}.csv", index=False)
    assert main([*command, str(tmp_path / "0.csv")]) == 0
    before = contents(tmp_path)

    words = [sys.executable, "-c", PAUSED_COMMAND, *place, *command, str(tmp_path / "1.csv")]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert "paused\n" in child.stdout
        child.send_signal(signal.SIGINT)
        errors = child.communicate()[1]

    assert child.returncode == INTERRUPTED
    assert "Interrupted" in errors
    assert "Traceback" not in errors
    assert contents(tmp_path) == before


@pytest.mark.parametrize("module", ["cyclopts", "ibcc.cli.fitting", "numba"])
def test_ctrl_c_during_an_import_gets_one_message(module):
    script = f"""
import sys
from ibcc.cli import main

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            # Extension modules turn it into an error of their own.
            raise ImportError(name) from KeyboardInterrupt()

sys.meta_path.insert(0, Interrupter())
sys.exit(main(["fit", "labels.csv", "--out", "out"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (INTERRUPTED, "Stopped: Interrupted.\n")
