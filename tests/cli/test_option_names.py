"""Messages and the manual name only options that exist."""

import re
from pathlib import Path

import ibcc
from ibcc.cli import COMMANDS, build_app

ROOT = Path(ibcc.__file__).parent.parent


def test_every_option_that_is_named_exists():
    app = build_app()
    arguments = [each for name in COMMANDS for each in app[name].assemble_argument_collection()]
    known = {"--help", "--some-name", "--no-"}.union(*(argument.names for argument in arguments))
    for path in [*ROOT.glob("ibcc/**/*.py"), *ROOT.glob("docs/*.md")]:
        text = re.sub(r"python -m .*", "", path.read_text(encoding="utf-8"))
        named = re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)
        named += ["--" + name.replace("_", "-") for name in re.findall(r"""\bflag\(['"](\w+)""", text)]
        assert set(named) <= known, (path, set(named) - known)
