"""Input beyond a limit of docs/limits.md is refused by name."""

import pytest

from support.oversized import BEYOND, REACHED
from support.oversized_requests import BEYOND_THE_REGISTRY


@pytest.mark.parametrize(
    "case",
    [*BEYOND, *(pytest.param(case, marks=pytest.mark.full) for case in REACHED)],
    ids=str,
)
def test_input_beyond_a_limit_is_refused(case, khub, plain_hub):
    done = khub(*case.prepare(khub.use_hub(plain_hub.url), plain_hub), status=None)
    # Advisories and device code that cannot be read are reported, and the command goes on.
    assert done.status > 0 or "warning:" in done.err or '"unreadable": "' in done.out
    assert case.words in done.err + done.out, done.err[:2000]


def test_a_token_that_is_too_long_is_refused(khub):
    assert "too long" in khub("auth", "login", "--offline", stdin="t" * 8193, status=2).err


def test_a_registry_refuses_a_request_beyond_a_limit_and_changes_nothing(registry):
    commit = registry.publish("acme/gelu", {"a.py": ""}, branch="main")
    for case in BEYOND_THE_REGISTRY:
        answer = case.prepare(registry)
        assert 400 <= answer.status < 500 and case.words in answer.text, (case.name, answer.text)
    assert registry.get("/api/kernels/acme/gelu/revision/main").json["sha"] == commit
    assert registry.staged_files() == []
