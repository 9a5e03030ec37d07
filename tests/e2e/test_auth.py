"""`khub auth`: tokens are kept per origin, and never shown."""

import os
import pty
import stat
import termios

import pytest

from support.plain_hub import PlainHub


def test_a_stored_token_goes_to_its_own_origin_only(author, plain_hub):
    del author.env["HF_TOKEN"]
    token = plain_hub.add_token("hf_secret", "ci", orgs=["acme"])
    hub = ("--hub", plain_hub.url, "-v")

    runs = [
        author("auth", "login", *hub, stdin=f" {token}\r\n"),
        author("auth", "whoami", *hub, "--json"),
    ]

    assert runs[0].out == f"logged in to {plain_hub.url} as ci\n"
    assert (runs[1].json["user"], runs[1].json["organizations"]) == ("ci", ["acme"])
    stored = author.home / ".config/khub/credentials.json"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    with PlainHub() as other:
        runs.append(author("auth", "whoami", "--hub", other.url, status=4))
        runs.append(author.build()("publish", "--dry-run", "--hub", other.url, "-v"))
        assert {request.token for request in other.requests} == {None}

    runs += [author("auth", "logout", *hub), author("auth", "whoami", *hub, status=4)]
    assert token not in stored.read_text()
    assert not any(token in run.out + run.err for run in runs)
    assert author.json("auth", "logout", *hub)["removed"] is False


def test_a_stored_token_publishes(author, plain_hub):
    author.env["KHUB_TOKEN"] = author.env.pop("HF_TOKEN")
    author("auth", "login")
    assert author.build().publish(env={"KHUB_TOKEN": None})["changed"]


def test_a_bad_token_is_neither_stored_nor_shown(khub, plain_hub):
    khub.use_hub(plain_hub.url)
    for token, status in [("hf_refused", 4), ("two words", 2), ("x" * 10000, 2)]:
        done = khub("auth", "login", "-v", stdin=token, status=status)
        assert token not in done.out + done.err
    assert "no token" in khub("auth", "login", status=2).err
    assert not (khub.home / ".config/khub/credentials.json").exists()


def test_a_token_is_not_stored_for_plain_http_beyond_loopback(khub):
    login = ("auth", "login", "--offline", "--hub")
    assert "unencrypted" in khub(*login, "http://hub.invalid", stdin="t", status=4).err
    assert "without trying it" in khub(*login, "https://hub.invalid", stdin="t").out


def test_a_hub_that_only_the_project_names_is_not_given_a_token(khub, plain_hub):
    (khub.cwd / "khub.toml").write_text(f'hub = "{plain_hub.url}"')
    assert "--hub" in khub("auth", "login", stdin=plain_hub.token, status=2).err
    assert plain_hub.requests == []


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_terminal_does_not_show_the_token_and_is_restored(khub, plain_hub, interrupted):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    with khub.use_hub(plain_hub.url).start("auth", "login", stdin=theirs, stderr=theirs) as process:
        shown = b""
        while not shown.endswith(b": "):
            shown += os.read(ours, 1000)
        if interrupted:
            process.terminate()
        else:
            os.write(ours, plain_hub.token.encode() + b"\n")
        assert ("logged in" in process.communicate()[0]) != interrupted
    os.write(theirs, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(ours, 1000)
    after = termios.tcgetattr(theirs)
    os.close(ours)
    os.close(theirs)
    assert shown.split() == f"token for {plain_hub.url}: end".encode().split()
    assert after == before
