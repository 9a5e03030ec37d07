"""The manual's Markdown, as blocks, spans and links."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from support.cli import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass
class Block:
    """A code block. A comment `<!-- MARK: DETAIL -->` may stand on the line before it."""

    page: Path
    line: int
    language: str
    text: str
    mark: str
    detail: str

    @property
    def place(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    @property
    def exchanges(self):
        """A `console` block's commands, each with its output. A command goes on while its lines
        are indented by four spaces."""
        pattern = r"^\$ (.*(?:\n    .*)*)\n((?:(?!\$ ).*\n)*)"
        return re.findall(pattern, self.text, re.MULTILINE)

    @property
    def commands(self):
        if self.language == "console":
            return "\n".join(command for command, _ in self.exchanges)
        return self.text if self.language in ("sh", "dockerfile") else ""


@functools.cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page, *kinds):
    children = (child for token in _tokens(page) for child in token.children or [])
    return [child for child in children if child.type in kinds]


def blocks_of(page):
    lines = ["", *page.read_text().splitlines()]
    blocks = []
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):
            comment = re.fullmatch(r"<!-- (.*) -->", lines[token.map[0]])
            mark, _, detail = comment[1].partition(": ") if comment else ("", "", "")
            blocks.append(Block(page, token.map[0] + 1, token.info, token.content, mark, detail))
    return blocks


def code_spans_of(page):
    return [child.content for child in _inline(page, "code_inline")]


def links_of(page):
    return [
        one.attrGet("href") or one.attrGet("src") for one in _inline(page, "link_open", "image")
    ]


def anchors_of(page):
    """As GitHub names headings."""
    tokens = _tokens(page)
    titles = (tokens[at + 1].content for at, one in enumerate(tokens) if one.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
