"""Tokens that expire: Hugging Face's login, its variable, and a CI job's."""

import configparser
import stat
import sys
import time

import pytest

from support.builds import release_files, write_files
from support.http_server import HttpServer, Response
from support.plain_hub import PlainHub
from support.publishing import writes_to

INSTALL = ("install", "acme/gelu", "--target", "cpu,torch=2.13", "--no-link")
DAY = 86400
OIDC = {"HF_OIDC_RESOURCE": "kernels/acme/gelu", "HF_OIDC_ID_TOKEN": "job"}


@pytest.fixture
def reader(khub, plain_hub):
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"], files={"a.bin": b"1"}))
    return khub.use_hub(plain_hub.url)


def log_in(khub, seconds_left):
    """Leaves the files of a browser login, beside another login."""
    stored = (
        "[other]\nhf_token = hf_other\nrefresh_token = theirs\n\n"
        f"[ada é]\nhf_token = hf_old\nrefresh_token = r+1\n"
        f"expires_at = {int(time.time()) + seconds_left}\n"
    )
    folder = khub.home / ".cache/huggingface"
    return write_files(folder, {"token": "hf_old\n", "stored_tokens": stored})


@pytest.mark.parametrize("seconds_left", [-DAY, 3600])
def test_a_browser_login_is_renewed_once_and_stored(reader, plain_hub, seconds_left):
    plain_hub.repo("acme/gelu", private=True)
    plain_hub.refresh_tokens.add("r+1")
    folder = log_in(reader, seconds_left)

    runs = [reader.start(*INSTALL, "-v") for _ in range(3)]
    said = "".join("".join(run.communicate()) for run in runs)

    assert [run.returncode for run in runs] == [0, 0, 0], said
    assert len(plain_hub.seen("oauth")) == 1
    stored = configparser.ConfigParser()
    stored.read(folder / "stored_tokens", encoding="utf-8")
    token = (folder / "token").read_text()
    assert dict(stored["other"]) == {"hf_token": "hf_other", "refresh_token": "theirs"}
    assert (stored["ada é"]["hf_token"], stored["ada é"]["refresh_token"]) == (token, "next/r+1")
    assert int(stored["ada é"]["expires_at"]) > time.time() + 29 * DAY
    for name in ("token", "stored_tokens"):
        assert stat.S_IMODE((folder / name).stat().st_mode) == 0o600
    assert token not in said and "r+1" not in said


def test_python_goes_on_with_the_login_that_khub_renewed(reader, plain_hub):
    plain_hub.refresh_tokens.add("r+1")
    log_in(reader, -1)
    reader("auth", "whoami")
    reader.run(sys.executable, "-c", "import huggingface_hub as hub; hub.whoami()")
    assert len(plain_hub.seen("oauth")) == 1


def test_a_login_is_left_alone_while_it_lasts_or_offline(reader, plain_hub):
    plain_hub.add_token("hf_old")
    log_in(reader, 2 * DAY)
    reader(*INSTALL)
    log_in(reader, -1)
    reader(*INSTALL, "--offline")
    assert plain_hub.seen("oauth") == []


@pytest.mark.parametrize(
    ("variables", "remedy"), [({}, "`hf auth login`"), ({"HF_TOKEN": "hf_bad"}, "set `HF_TOKEN`")]
)
def test_a_refused_token_blocks_only_what_is_private(reader, plain_hub, variables, remedy):
    folder = log_in(reader, -DAY)
    before = (folder / "stored_tokens").read_text()

    said = reader(*INSTALL, env=variables).err
    assert said.count("reads without it") == 1 and remedy in said
    assert [r.token for r in plain_hub.seen("tree")] == [None] * len(plain_hub.seen("tree"))
    reader("search", "gelu", env=variables)

    plain_hub.repo("acme/gelu", private=True)
    for command in ([*INSTALL, "--upgrade"], ["auth", "whoami"]):
        said = reader(*command, env=variables, status=4).err
        assert "refuses the token" in said and remedy in said
    assert (folder / "stored_tokens").read_text() == before


def test_a_locked_build_is_fetched_without_a_refused_token(project):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("lock")
    assert project.synced("--target", "cpu,torch=2.13", env={"HF_TOKEN": "hf_bad"})


def test_a_token_that_was_given_to_khub_is_never_left_out(reader):
    assert "refuses the token" in reader(*INSTALL, env={"KHUB_TOKEN": "bad"}, status=4).err


def test_a_ci_job_publishes_with_its_id_token_alone(author, plain_hub):
    plain_hub.repo("acme/gelu")
    plain_hub.id_tokens["job"] = "kernels/acme/gelu"

    done = author.build()("publish", "-v", env={**OIDC, "HF_TOKEN": "hf_bad"})

    (exchange,) = plain_hub.seen("oauth")
    assert exchange.token is None and "hf_granted" not in done.out + done.err
    assert plain_hub.seen("commit")[0].token.startswith("hf_granted")


def test_github_actions_mints_an_id_token_and_another_when_it_runs_out(author, plain_hub):
    def mint(request):
        assert (request.token, request.query) == ("runner", {"v": "2", "audience": plain_hub.url})
        return Response.of_json({"value": "job"})

    plain_hub.repo("acme/gelu")
    plain_hub.id_tokens["job"] = "kernels/acme/gelu"
    plain_hub.token_seconds = 0
    github = HttpServer(mint)
    variables = {
        **OIDC,
        "HF_OIDC_ID_TOKEN": None,
        "GITHUB_ACTIONS": "true",
        "ACTIONS_ID_TOKEN_REQUEST_URL": github.listen() + "/token?v=2",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "runner",
    }
    try:
        assert author.build().publish(env=variables)["changed"]
    finally:
        github.close()
    assert plain_hub.seen("commit")[0].token != plain_hub.seen("info")[0].token


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "trusted publisher"),
        ({"HF_OIDC_ID_TOKEN": None}, "set `HF_OIDC_ID_TOKEN`"),
        ({"HF_OIDC_ID_TOKEN": None, "GITHUB_ACTIONS": "true"}, "id-token: write"),
    ],
)
def test_after_a_failed_exchange_no_other_token_is_tried(author, plain_hub, variables, words):
    assert words in author.build()("publish", env={**OIDC, **variables}, status=4).err
    assert writes_to(plain_hub) == [] and not any(r.token for r in plain_hub.requests)


def test_id_and_refresh_tokens_go_only_where_hf_token_may(reader, plain_hub):
    log_in(reader, -DAY)
    with PlainHub() as other:
        other.add("acme/gelu", release_files("gelu", ["torch-cpu"]))
        for variables in ({}, OIDC):
            reader(*INSTALL, "--hub", other.url, "--upgrade", env=variables)
        assert other.seen("oauth") == []
    reader(*INSTALL, "--upgrade", env={**OIDC, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
    assert plain_hub.seen("oauth") == []
