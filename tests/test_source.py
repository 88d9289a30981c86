"""What a reader of the source can rely on."""

import re
from collections import Counter

from tests.manual import ROOT

PACKAGES = (ROOT / "app/measurefit", ROOT / "workers/measurefit_workers")


def test_no_two_classes_share_a_name():
    sources = [path.read_text() for package in PACKAGES for path in package.rglob("*.py")]
    names = Counter(name for source in sources for name in re.findall(r"^class _?(\w+)", source, re.MULTILINE))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [name for name in named if not any((folder / name).exists() for folder in (ROOT, *PACKAGES))] == []
