"""The commands of `khub` and `khub-registry`, as their `--help` shows them."""

import functools
import re
import tempfile

from support.cli import BUILD, Khub

PROGRAMS = ("khub", "khub-registry")


def _entries(text):
    """The first column of the help's tables."""
    tables = text.partition("\nExamples:")[0]
    return re.findall(r"^  (\S.*?)(?:  |$)", tables, re.MULTILINE)


def _walk(user, path):
    text = user.run(BUILD / "bin" / path[0], *path[1:], "--help").out
    yield " ".join(path), text
    for entry in _entries(text):
        if re.fullmatch(r"[a-z][a-z-]*", entry):
            yield from _walk(user, (*path, entry))


@functools.cache
def help_pages():
    """From `khub cache gc` to its help, parents first."""
    with tempfile.TemporaryDirectory() as folder:
        return dict(page for program in PROGRAMS for page in _walk(Khub(folder), (program,)))


def options_of(command):
    """From each spelling of the command's own options to whether it takes a value."""
    options = {}
    for entry in _entries(help_pages()[command]):
        if entry.startswith("-"):
            names, _, value = re.sub(", ?-", ",-", entry).partition(" ")
            options |= dict.fromkeys(names.split(","), bool(value))
    return options
