"""The completions and the man page that the build writes, in the programs that read them."""

import os
import pty
import re
import shlex
import subprocess

import pytest

from support.cli import BUILD

SHARE = BUILD / "share"


def in_bash(khub, line):
    words = line.split(" ")
    script = f"""
source {shlex.quote(str(SHARE / "bash-completion/completions/khub"))}
COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
_khub
echo "${{COMPREPLY[@]}}"
"""
    return khub.run("bash", "-c", script).out.split()


def in_fish(khub, line):
    script = "source $argv[1]; complete -C $argv[2]"
    file = SHARE / "fish/vendor_completions.d/khub.fish"
    return [
        row.split("\t")[0] for row in khub.run("fish", "-c", script, file, line).out.splitlines()
    ]


def in_zsh(khub, line):
    """zsh completes only in a terminal; a function called `khub` shows what it made of the line."""
    (khub.home / ".zshrc").write_text(
        f"fpath=({shlex.quote(str(SHARE / 'zsh/site-functions'))} $fpath)\n"
        "autoload compinit && compinit -u\n"
        "khub() { print -r -- $@[-1] > ~/completed; exit }\n"
    )
    ours, theirs = pty.openpty()
    os.write(ours, f"{line}\t\n".encode())
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    subprocess.run(["zsh", "-di"], env=khub.env, cwd=khub.cwd, start_new_session=True, **streams)
    os.close(ours)
    os.close(theirs)
    return (khub.home / "completed").read_text().split()


@pytest.mark.parametrize(
    "complete",
    [in_bash, *(pytest.param(each, marks=pytest.mark.full) for each in (in_fish, in_zsh))],
)
def test_a_shell_completes_commands_options_and_choices(khub, complete):
    for line, word in {
        "khub pub": "publish",
        "khub --hub list cache ve": "verify",
        "khub install --link-m": "--link-mode",
        "khub install acme/gelu --link-mode co": "copy",
        "khub cache gc --dry": "--dry-run",
        "khub cache gc --offl": "--offline",
    }.items():
        assert complete(khub, line) == [word], line


@pytest.mark.full
def test_the_man_page_is_valid_and_has_what_help_has(khub):
    page = khub.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", SHARE / "man/man1/khub.1")
    assert page.err == ""
    commands = re.findall(r"^  ([a-z]+)  ", khub("--help").out, re.MULTILINE)
    assert len(commands) > 20
    assert [name for name in commands if f"khub {name} " not in page.out] == []
    options = re.findall(r"^  (--[a-z-]+)", khub("install", "--help").out, re.MULTILINE)
    assert options and [name for name in options if name not in page.out] == []
