"""docs/commands.md is the `--help` of every command."""

from support.accepted import assert_file_holds
from support.cli import ROOT
from support.command_tree import PROGRAMS, help_pages

OPENING = """\
<!-- Generated: KHUB_ACCEPT=1 ./dev pytest tests/manual/test_command_reference.py -->

# Commands

This is what `--help` prints for each command of [`khub`](#khub) and of
[`khub-registry`](#khub-registry), the registry's own program.
"""


def test_the_command_reference_is_what_help_prints():
    pages = help_pages()
    assert {"khub install", "khub cache gc", "khub-registry token create"} <= set(pages)
    text = OPENING
    for command, page in pages.items():
        level = "##" if command in PROGRAMS else "###"
        text += f"\n{level} `{command}`\n\n```text\n{page.strip()}\n```\n"
    assert_file_holds(ROOT / "docs/commands.md", text)
