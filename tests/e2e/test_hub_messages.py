"""What the Hub announces or refuses reaches the user with advice that fits."""

import pytest

from support.builds import release_files
from support.cli import DEAD_HUB

INSTALL = ("install", "acme/gelu", "--target", "cpu,torch=2.13", "--no-link")


@pytest.fixture
def reader(khub, plain_hub):
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"], files={"a.bin": b"1"}))
    return khub.use_hub(plain_hub.url, plain_hub.token)


def test_a_warning_is_shown_once_for_each_topic_as_plain_text(reader, plain_hub):
    plain_hub.warnings = ["routes; Ends in March.", "routes; Ends in March!", "Bare \x1b[31mred"]
    said = reader(*INSTALL).err
    assert said.count("Ends in March") == 1 and "routes" not in said
    assert said.count("Bare") == 1 and "\x1b" not in said


def test_a_hub_cannot_flood_the_terminal_with_warnings(reader, plain_hub):
    plain_hub.warnings = [f"{topic}; {topic} {'x' * 9000}" for topic in range(100)]
    plain_hub.add("acme/gelu", {f"build/torch-cpu/__pycache__/{n}": "" for n in range(40)})
    plain_hub.page_size = 1
    said = reader(*INSTALL).err
    assert said.count(" says: ") == 16 and len(said) < 10_000


def test_a_disabled_repository_is_not_blamed_on_the_token(reader, author, plain_hub):
    plain_hub.repo("acme/gelu", disabled=True)
    for done in (reader(*INSTALL, status=4), author.build()("publish", status=4)):
        assert "has disabled this repository" in done.err and "auth login" not in done.err


def test_a_spent_allowance_is_not_tried_again(reader, plain_hub):
    plain_hub.allowance_is_spent = True
    said = reader(*INSTALL, status=4).err
    assert "limit is reached" in said and "allowance" in said and "try again" not in said
    targets = [request.target for request in plain_hub.seen("resolve")]
    assert len(targets) == len(set(targets))


@pytest.mark.parametrize("firewall", ["drops", "answers"])
def test_a_blocked_download_host_is_named(reader, plain_hub, firewall):
    if firewall == "drops":
        plain_hub.cdn_url = DEAD_HUB.replace("127.0.0.1", "localhost")
    else:
        plain_hub.fail("cdn", 403, times=None)
    said = reader(*INSTALL, status=4).err
    assert f"{plain_hub.url} redirected there" in said and "localhost must be reachable" in said
    assert "hub's address" not in said


def test_so_is_a_blocked_upload_host(author, plain_hub):
    plain_hub.cdn_url = DEAD_HUB.replace("127.0.0.1", "localhost")
    said = author.build(files={"a.bin": b"1"})("publish", status=4).err
    assert "localhost must be reachable" in said
