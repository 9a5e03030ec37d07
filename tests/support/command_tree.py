"""The commands of `khub` and `khub-registry`, as their `--help` shows them."""

import functools
import re
import tempfile

from support.cli import BUILD, Khub

PROGRAMS = ("khub", "khub-registry")
ANSWERED_AT_ONCE = {"-h", "--help", "--version"}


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


def command_of(words):
    """The longest start of the words that names a command."""
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next(start for start in starts if start in help_pages())


def unknown_words(words):
    """The subcommand and options that the help does not have. The line need not be complete."""
    command = command_of(words)
    rest = words[len(command.split()) :]
    has_children = any(other.startswith(f"{command} ") for other in help_pages())
    if has_children and rest and rest[0].islower() and not rest[0].startswith("-"):
        return rest[:1]
    # A lone dash is an argument, and stands for standard input.
    known = {"-", *ANSWERED_AT_ONCE, *options_of(words[0]), *options_of(command)}
    ours = rest[: rest.index("--")] if "--" in rest else rest
    return [word for word in ours if word.startswith("-") and word.partition("=")[0] not in known]


def assert_parses(user, words, place):
    """Runs nothing: khub enters the folder of `-C` right after parsing. khub-registry has no such
    option, but its help is written by its parser."""
    assert unknown_words(words) == [], f"{place}: {words}"
    if words[0] == "khub" and not ANSWERED_AT_ONCE & set(words):
        at = words.index("-C") if "-C" in words else len(words)
        said = user("-C", "no-such-folder", *words[1:at], *words[at + 2 :], status=2)
        assert "no-such-folder" in said.err + said.out, f"{place}: {words}\n{said.err}"
