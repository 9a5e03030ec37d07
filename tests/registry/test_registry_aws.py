"""The registry on Amazon's S3, with keys or with a role."""

import itertools
from urllib.parse import parse_qs, urlsplit

import pytest

from support.aws import ROLE_ARN
from support.cli import DEAD_HUB
from support.waiting import wait_until

KEYS = {"AWS_ACCESS_KEY_ID": "USER", "AWS_SECRET_ACCESS_KEY": "secret"}
SOURCES = ["web identity", "container", "instance"]
NUMBERS = itertools.count()


@pytest.fixture
def secret_file(tmp_path, aws):
    (tmp_path / "secret").write_text(aws.secret + "\n")
    return tmp_path / "secret"


@pytest.fixture
def roles(aws, secret_file):
    """The variables of each source, with those of the sources that come after it."""
    container = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": aws.url + "/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(secret_file),
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": "the file wins",
    }
    identity = {"AWS_ROLE_ARN": ROLE_ARN, "AWS_WEB_IDENTITY_TOKEN_FILE": str(secret_file)}
    return {"web identity": identity | container, "container": container, "instance": {}}


@pytest.fixture
def on_s3(plain_registries, aws):
    def make(variables, options=""):
        storage = ["--blobs", "s3://bucket" + options]
        return plain_registries.make(storage=storage, env=aws.env | variables)

    return make


def signer_of_a_write(registry, aws):
    registry.publish("acme/gelu", {"a.txt": str(next(NUMBERS))})
    return aws.signers[-1][0]


def test_a_large_file_is_stored_in_parts(on_s3, aws):
    content = bytes(17 << 20)
    on_s3(KEYS).start().publish("acme/gelu", {"table.bin": content})
    assert content in aws.objects.values()


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "us-east-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "cn-north-1"}, "cn-north-1"),
    ],
)
def test_keys_come_before_a_role_and_sign_for_the_region(on_s3, aws, roles, variables, region):
    on_s3(KEYS | roles["web identity"] | variables).start()
    assert set(aws.signers) == {("USER", region)} and aws.grants == []


@pytest.mark.parametrize("source", SOURCES)
def test_a_roles_keys_are_fetched_once_while_they_last(on_s3, aws, roles, source):
    registry = on_s3(roles[source] | {"http_proxy": DEAD_HUB}, "?downloads=redirect").start()
    registry.publish("acme/gelu", {"a.bin": bytes(1 << 20)}, branch="main")
    answer = registry.request("GET", "/kernels/acme/gelu/resolve/main/a.bin")
    query = parse_qs(urlsplit(answer.headers["Location"]).query)
    assert query["X-Amz-Security-Token"] == ["session-of-ROLE1"]
    assert aws.grants == [source] and set(aws.signers) == {("ROLE1", "us-east-1")}


@pytest.mark.parametrize("source", SOURCES)
def test_they_are_renewed_with_the_secret_of_that_time(on_s3, aws, roles, secret_file, source):
    aws.lifetime = 4
    registry = on_s3(roles[source]).start()
    aws.secret = "second"
    secret_file.write_text("second")
    before = len(aws.grants)
    wait_until(lambda: int(signer_of_a_write(registry, aws).removeprefix("ROLE")) > before)
    assert "role-secret" not in registry.log and "session-of" not in registry.log


def test_the_old_keys_serve_while_a_renewal_fails(on_s3, aws):
    aws.lifetime = 4
    registry = on_s3({}).start()
    aws.is_granting = False
    last = f"ROLE{len(aws.grants)}"
    wait_until(lambda: signer_of_a_write(registry, aws) == last and "cannot renew" in registry.log)
    aws.is_granting = True
    wait_until(lambda: signer_of_a_write(registry, aws) != last)


def test_the_container_takes_a_plain_token_and_old_instances_no_session(on_s3, aws, roles):
    plain = {
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": "first",
    }
    on_s3(roles["container"] | plain).start()
    aws.has_sessions = False
    aws.objects.clear()
    on_s3({}).start()
    assert aws.grants == ["container", "instance"]


@pytest.mark.parametrize(
    ("source", "variables", "words"),
    [
        ("instance", {"AWS_ACCESS_KEY_ID": "USER"}, "AWS_SECRET_ACCESS_KEY"),
        ("instance", {"AWS_EC2_METADATA_DISABLED": "true"}, "give this server a role"),
        ("instance", {"AWS_EC2_METADATA_V1_DISABLED": "true"}, "instance metadata has none"),
        ("web identity", {"AWS_ROLE_ARN": ""}, "AWS_ROLE_ARN"),
        ("web identity", {"AWS_ROLE_ARN": "another"}, "InvalidIdentityToken"),
        ("container", {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": ""}, "answered 401"),
    ],
)
def test_a_source_that_fails_is_named_and_no_other_is_tried(
    khub, aws, roles, source, variables, words
):
    aws.has_sessions = False
    khub.env |= aws.env | roles[source] | variables
    done = khub("serve", "data", "--blobs", "s3://bucket", "--listen", "127.0.0.1:0", status=None)
    assert done.status != 0 and words in done.err
    assert aws.grants == []
