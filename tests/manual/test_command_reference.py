"""docs/commands.md is the `--help` of every command, less what those pages repeat."""

import re
import textwrap
from collections import Counter

from support.accepted import assert_file_holds
from support.cli import ROOT
from support.command_tree import PROGRAMS, help_pages, options_of

OPENING = """\
<!-- Generated: KHUB_ACCEPT=1 ./dev pytest tests/manual/test_command_reference.py -->

# Commands

Look up any command of [`khub`](#khub), or of [`khub-registry`](#khub-registry), the registry's own
program. Each entry is what `--help` prints, except that [shared options](#shared-options) are
described once, at the end. The options under [`khub`](#khub), such as `--json` and `--target`, work
with all its commands.
"""
SHARED_OPENING = """
## Shared options

A command takes those that its entry names.
"""
FOOTER = re.compile(r"(?m)^`khub --help` lists the options for every command.*\n")
OPTION = re.compile(r"(?m)^  (-\S.*?)  +(.*(?:\n   .*)*)\n")
SHARED_BY = 3


def option_of(row):
    """The spelling and the description, which is wrapped differently from page to page."""
    return row[1], " ".join(row[2].split())


def shared_options(pages):
    counts = Counter(option_of(row) for page in pages.values() for row in OPTION.finditer(page))
    return [option for option, count in counts.items() if count >= SHARED_BY]


def entry_of(command, pages, shared):
    page = FOOTER.sub("", pages[command])
    body, heading, examples = page.partition("\nExamples:\n")
    if names := [row[1] for row in OPTION.finditer(body) if option_of(row) in shared]:
        body = OPTION.sub(lambda row: "" if option_of(row) in shared else row[0], body)
        body = body.removesuffix("\nOptions:\n")
        line = "Shared options: " + ", ".join(name.split()[0] for name in names)
        body += f"\n{textwrap.fill(line, 80, subsequent_indent='  ', break_on_hyphens=False)}\n"
    # A group's examples are those of its commands.
    is_group = command not in PROGRAMS and any(one.startswith(f"{command} ") for one in pages)
    return body if is_group else body + heading + examples


def table_of(options):
    width = max(len(name) for name, _ in options) + 2
    return "\n".join(
        textwrap.fill(text, 80, initial_indent=name.ljust(width), subsequent_indent=" " * width)
        for name, text in options
    )


def fenced(text):
    return f"\n```text\n{text.strip()}\n```\n"


def test_the_command_reference_is_what_help_prints():
    pages = help_pages()
    assert {"khub install", "khub cache gc", "khub-registry token create"} <= set(pages)
    shared = shared_options(pages)
    assert len(dict(shared)) == len(shared), "a shared option has two descriptions"
    text = OPENING
    for command in pages:
        entry = entry_of(command, pages, shared)
        assert set(options_of(command)) <= set(re.findall(r"[\w-]+", entry)), command
        level = "##" if command in PROGRAMS else "###"
        text += f"\n{level} `{command}`\n{fenced(entry)}"
    assert_file_holds(ROOT / "docs/commands.md", text + SHARED_OPENING + fenced(table_of(shared)))
