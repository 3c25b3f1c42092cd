"""Every public name loads, and the manual lists it."""

import re
from pathlib import Path

import pytest

import ibcc

API = (Path(__file__).parent.parent / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["ibcc", "crowd", "fusion", "median", "metrics", "report"])
def test_the_api_page_lists_exactly_the_public_names(name):
    package = ibcc if name == "ibcc" else getattr(ibcc, name)
    section = API.split(f"## {package.__name__}\n")[1].split("\n## ")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| \[.*?\]|^`.*", section, re.MULTILINE)))
    public = [each for each in package.__all__ if not hasattr(getattr(package, each), "__file__")]
    assert sorted(listed) == public


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="ibbc"):
        _ = ibcc.ibbc
