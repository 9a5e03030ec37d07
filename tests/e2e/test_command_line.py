"""What holds for every command: help, usage errors, JSON on failure, terminals and pipes."""

import fcntl
import os
import pty
import re
import shlex
import signal
import struct
import termios

from support.user import cuda


def all_help(khub, path=()):
    text = khub(*path, "--help").out
    yield path, text
    if " COMMAND [OPTIONS]" in text:
        listing = re.split(r"\n(?:Options|Examples)", text)[0]
        for name in re.findall(r"^  ([a-z-]+)  ", listing, re.MULTILINE):
            yield from all_help(khub, (*path, name))


def on_terminal(khub, *arguments, env=None):
    """What a terminal of 80 columns receives."""
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = khub.start(*arguments, env=env, stdout=writer, stderr=writer)
    os.close(writer)
    shown = b""
    try:
        while chunk := os.read(reader, 4096):
            shown += chunk
    except OSError:  # Linux's way to say that the other side is closed.
        pass
    os.close(reader)
    process.wait()
    return shown.decode().replace("\r\n", "\n")


def test_every_help_has_an_example_of_its_command_and_wraps(khub):
    pages = dict(all_help(khub))
    assert {("install",), ("cache", "gc"), ("target", "probe")} <= set(pages)
    for path, text in pages.items():
        manual, examples = text.split("\nExamples:\n")
        assert shlex.join(["khub", *path]) in examples, path
        assert max(map(len, manual.splitlines())) <= 80, path


def test_a_mistyped_command_or_option_gets_a_suggestion(khub):
    assert "did you mean `install`?" in khub("isntall", "x", status=2).err
    assert "did you mean `--offline`?" in khub("list", "--ofline", status=2).err
    assert "needs a command: " in khub("cache", status=2).err
    assert "SPEC is required" in khub("why", status=2).err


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


def test_a_table_fits_the_terminal(user):
    user.offer("acme/gelu", [cuda("126", "212"), "torch-cpu"])
    shown = on_terminal(user.khub, "why", "acme/gelu")
    assert "built for cuda" in shown
    assert max(map(len, shown.splitlines()[1:])) <= 80


def test_a_download_shows_a_bar_on_a_terminal_only(user):
    user.hub.server.rate = 4 << 20
    for name in ("seen", "unseen"):
        user.offer(f"acme/{name}", files={"weights.bin": os.urandom(2 << 20)})
    assert re.search(r"\[=* *\] .* / 2.0 MiB", on_terminal(user.khub, "install", "acme/seen"))
    assert user.khub("install", "acme/unseen").err == ""


def test_a_closed_pipe_is_silent(khub):
    reader, writer = os.pipe()
    os.close(reader)
    process = khub.start("--help", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == ""
    assert process.returncode == -signal.SIGPIPE
