"""What the manual names exists: its links, commands and options."""

import json
import re
import shlex

import pytest

from support.cli import ROOT
from support.command_tree import PROGRAMS, assert_parses, help_pages, options_of, unknown_words
from support.pages import PAGES, anchors_of, blocks_of, code_spans_of, links_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
LANGUAGES = {"sh", "console", "python", "dockerfile", "toml", "yaml", "json", "c", "cpp", "text"}
WORKFLOWS = [
    "packaging/github/update-kernels.yml",
    "packaging/github/publish-kernel.yml",
    "core/author/build/templates/workflow.yml.in",
]


def khub_commands_in(script):
    """The words of each call of our programs, in a shell script or a Dockerfile."""
    script = re.sub(r"(?m)^CMD (\[.*)", lambda found: shlex.join(json.loads(found[1])), script)
    script = re.sub(r"(?m)(^|\s)#.*", "", script.replace("\\\n", " "))
    lexer = shlex.shlex(script + "\n", posix=True, punctuation_chars=";&|<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " ", True, ""
    words = []
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            if len(words) > 1:
                yield words
            words = []
        elif word in PROGRAMS:
            words = [word]
        elif words:
            words.append(word)


def test_commands_are_found_in_scripts():
    script = r"""
RUN A=1 khub sync \
    --locked && sudo -u khub-registry khub-registry gc 'a b'  # khub x
CMD ["khub", "run", "--", "python"]
khub why x > out
"""
    assert [" ".join(words) for words in khub_commands_in(script)] == [
        "khub sync --locked",
        "khub-registry gc a b",
        "khub run -- python",
        "khub why x",
    ]


@pytest.mark.parametrize(
    "line", ["khub snyc", "khub sync --lock", "khub why", "khub-registry gc d --dry"]
)
def test_a_stale_command_is_noticed(khub, line):
    with pytest.raises(AssertionError):
        assert_parses(khub, line.split(), "")


@each_page
def test_every_block_says_how_it_is_tested_and_its_commands_parse(khub, page):
    for block in blocks_of(page):
        assert block.language in LANGUAGES, f"{block.place}: fence it, and name its language"
        assert block.mark in ("", "not run", "keeps running", "file", "shows"), block.place
        if block.language == "dockerfile" or "./dev " in block.commands:
            assert block.mark == "not run", block.place
        assert block.mark != "not run" or block.detail, f"{block.place}: say why"
        for words in khub_commands_in(block.commands):
            assert_parses(khub, words, block.place)


def test_the_examples_of_the_help_and_the_workflows_parse(khub):
    examples = [
        page.partition("\nExamples:\n")[2].split("\n\n")[0] for page in help_pages().values()
    ]
    for file in WORKFLOWS:
        examples += re.findall(r"run: (khub .*)", (ROOT / file).read_text())
    commands = {tuple(words) for text in examples for words in khub_commands_in(text)}
    assert len(commands) > 50
    for words in commands:
        assert_parses(khub, list(words), "an example")


@each_page
def test_the_commands_and_options_in_the_text_exist(page):
    options = {"--help", *(name for command in help_pages() for name in options_of(command))}
    for span in code_spans_of(page):
        words = re.sub(r"[\[\]]", "", span).split()
        if words and words[0] in PROGRAMS:
            assert unknown_words(words) == [], span
        elif re.match(r"--[a-z-]*[a-z]( |$)", span):
            assert words[0] in options, span


@each_page
def test_the_dev_commands_exist(khub, page):
    usage = khub.run(ROOT / "dev", "help").out
    for command, argument in re.findall(r"\./dev ([a-z]+)(?: ([a-z_]+))?", page.read_text()):
        assert f"\n  {command} " in usage, command
        if command == "bench" and argument:
            assert (ROOT / "tests/bench" / f"{argument}.py").is_file(), argument


@each_page
def test_links_and_the_paths_of_the_source_resolve(page):
    for link in links_of(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link
    for span in code_spans_of(page):
        if re.fullmatch(r"(\.github|app|core|examples|packaging|plugins|tests)/[\w./-]+", span):
            assert (ROOT / span).exists(), span


def test_the_readme_lists_every_page():
    listed = {(ROOT / link.partition("#")[0]) for link in links_of(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}
