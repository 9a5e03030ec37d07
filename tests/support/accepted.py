"""Files that are kept equal to what the programs print. `KHUB_ACCEPT=1` rewrites them."""

import difflib
import os

import pytest

from support.cli import ROOT


def assert_file_holds(path, text):
    if os.environ.get("KHUB_ACCEPT") == "1":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    stored = path.read_text() if path.exists() else ""
    if stored != text:
        name = str(path.relative_to(ROOT))
        lines = difflib.unified_diff(stored.splitlines(True), text.splitlines(True), name, "now")
        advice = "If the change is meant, run this test again with KHUB_ACCEPT=1."
        pytest.fail(f"{''.join(lines)}\n{advice}", pytrace=False)
