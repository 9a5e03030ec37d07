"""What holds for every command: help, usage errors, JSON on failure, terminals and pipes."""

import functools
import os
import re
import shlex
import signal
import subprocess

import pytest

from support import screen
from support.cli import BUILD
from support.command_tree import PROGRAMS, help_pages, options_of
from support.user import cuda


def on_terminal(khub, *arguments, env=None):
    return screen.on_terminal(functools.partial(khub.start, *arguments, env=env))[1]


def run_line(khub, line, **options):
    program, *words = shlex.split(line)
    return khub.run(BUILD / "bin" / program, *words, **options)


def test_every_help_has_an_example_of_its_command_and_wraps():
    pages = help_pages()
    assert {"khub install", "khub cache gc", "khub-registry token create"} <= set(pages)
    for command, text in pages.items():
        assert f"  {command} " in text.split("\nExamples:\n")[1].replace("\n", " "), command
        assert max(map(len, text.splitlines())) <= 80, command


def test_every_option_in_an_example_exists():
    for command, text in help_pages().items():
        for example in text.split("\nExamples:\n")[1].split("\n\n")[0].splitlines():
            words = shlex.split(example.partition(" -- ")[0])
            known = set()
            for length in (1, 2, 3):
                if (name := " ".join(words[:length])) in help_pages():
                    known |= set(options_of(name))
            assert {word for word in words if word.startswith("-")} <= known, (command, example)


@pytest.mark.parametrize(
    "line, cause, hint",
    [
        ("khub isntall x", "no command `isntall`", "did you mean `install`?"),
        ("khub unin x", "no command `unin`", "did you mean `uninstall`?"),
        ("khub gc", "no command `gc`", "did you mean `khub cache gc`?"),
        ("khub cache clean", "no command `clean`", "did you mean `khub cache gc`?"),
        ("khub cache ls", "no command `ls`", "did you mean `list`?"),
        ("khub cache", "needs a command: dir, gc", "see `khub cache --help`"),
        ("khub -v", "needs a command", "`khub --version`"),
        ("khub list --ofline", "no option `--ofline`", "did you mean `--offline`?"),
        ("khub list -offline", "no option `-offline`", "did you mean `--offline`?"),
        ("khub update --dry", "no option `--dry`", "did you mean `--dry-run`?"),
        ("khub list -x", "no option `-x`", "see `khub list --help`"),
        ("khub install x --index-url=u", "no option `--index-url`", "`--hub URL`"),
        ("khub install x --no-sync", "no option `--no-sync`", "`khub add`, `khub remove`"),
        ("khub why", "needs `SPEC`", "for example, `khub why flash-attn`"),
        ("khub bundle create", "needs `--output FILE`", "-o kernels.tar.zst"),
        ("khub why x --target", "`--target` needs a value", "`--target SPEC`"),
        ("khub why x --target sm_90", "`sm_90` is not a target", "`cuda,arch=sm_90`"),
        ("khub why x --target gfx942", "`gfx942` is not a target", "`rocm,arch=gfx942`"),
        ("khub why x --target rocm,cuda=13.0", "no option `cuda`", "`khub target kinds rocm`"),
        ("khub why x@latest", "`latest` is not a version", "leave the version out"),
        ("khub list --hub a --hub b", "`--hub` is given more than once", "keep the one"),
        ("khub search --limit many", "whole number, not `many`", "`khub search --help`"),
        ("khub search --limit 99999999999", "at most nine digits", "`khub search --help`"),
        ("khub search --limit 0", "at least 1", "`khub search --help`"),
        ("khub list -C absent", "cannot enter `absent`", "`-C` takes a folder"),
        ("khub update", "no project", "`khub install SPEC --upgrade`"),
        ("khub-registry tokn", "no command `tokn`", "did you mean `token`?"),
        ("khub-registry gc d --min-ag 1d", "no option `--min-ag`", "did you mean `--min-age`?"),
        ("khub-registry fsck", "needs `DIR`", "for example, `khub-registry fsck ./registry"),
    ],
)
def test_a_mistake_is_named_and_gets_a_next_step(khub, line, cause, hint):
    error, _, advice = run_line(khub, line, status=2).err.partition("\nhint: ")
    assert cause in error
    assert hint in advice


def test_an_error_with_no_hint_of_its_own_gets_that_of_its_kind(khub):
    error = khub.json("target", "add", "lab", "@absent.json", status=1)["error"]
    assert "absent.json" in error["message"]
    assert "check the path" in error["hint"]
    (khub.cwd / "khub.toml").write_text("[dependencies\n")
    assert "that line and column" in khub.json("sync", status=2)["error"]["hint"]


def test_a_token_given_as_an_argument_is_not_repeated(khub):
    for words in (["hf_secret"], ["--token=hf_secret"], ["--token", "hf_secret"]):
        said = khub("auth", "login", *words, status=2).err
        assert "stdin" in said
        assert "hf_secret" not in said


def test_common_options_work_before_and_after_the_command(khub):
    (khub.cwd / "sub").mkdir()
    expected = f"{khub.cwd}/sub/c\n"
    assert khub("-C", "sub", "--cache", "c", "cache", "dir").out == expected
    assert khub("cache", "-C", "sub", "dir", "--cache=c").out == expected


def test_a_failure_is_one_json_object_even_for_bad_usage(khub):
    assert khub.json("nonsense", status=2)["error"]["code"] == "usage"
    error = khub.json("install", "a@v2", status=2)["error"]
    assert error["code"] == "invalid_input"
    assert "without the `v`" in error["hint"]


def test_colour_is_for_terminals_that_want_it(khub):
    assert "\x1b[" in on_terminal(khub, "install", "a@v2")
    assert "\x1b[" not in on_terminal(khub, "install", "a@v2", env={"NO_COLOR": "1"})
    assert "\x1b[" not in khub("install", "a@v2", status=2).err
    assert "\x1b[" not in on_terminal(khub, "isntall", "--color", "never")
    assert "\x1b[" in khub("isntall", "--color=always", status=2).err


def test_a_table_fits_the_terminal(user):
    user.offer("acme/gelu", [cuda("126", "212"), "torch-cpu"])
    shown = on_terminal(user.khub, "why", "acme/gelu")
    assert "built for cuda" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_a_message_wraps_on_a_terminal_only_and_never_inside_what_is_to_be_copied(khub):
    name = "a name with many spaces, " * 4
    piped = khub("check", name, status=2).err
    shown = on_terminal(khub, "check", name, env={"NO_COLOR": "1"})
    assert f"`{name}" in shown
    assert shown.count("\n") > piped.count("\n")
    assert shown.split() == piped.split()


def test_a_download_shows_a_bar_on_a_terminal_only(user):
    user.hub.server.rate = 4 << 20
    for name in ("seen", "unseen"):
        user.offer(f"acme/{name}", files={"weights.bin": os.urandom(2 << 20)})
    assert re.search(r"\[=* *\] .* / 2.0 MiB", on_terminal(user.khub, "install", "acme/seen"))
    assert user.khub("install", "acme/unseen").err == ""


@pytest.mark.parametrize(
    "line",
    [*(f"{name} --help" for name in PROGRAMS), "khub target list", "khub target list --json"],
)
def test_a_closed_pipe_is_silent(khub, line):
    reader, writer = os.pipe()
    os.close(reader)
    program, *words = line.split()
    command = [BUILD / "bin" / program, *words]
    process = subprocess.Popen(
        command, env=khub.env, stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert process.communicate()[1] == ""
    assert process.returncode == -signal.SIGPIPE
