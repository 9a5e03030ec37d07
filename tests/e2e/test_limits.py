"""Input beyond a limit of docs/limits.md is refused by name."""

import json

import pytest

from support.builds import release_files
from support.caches import add_kernel, install_words, write_project
from support.oversized import BEYOND, BEYOND_AND_SLOW, BEYOND_AT_THE_END
from support.oversized_inputs import dependency_chain, dependency_tree, names
from support.oversized_requests import BEYOND_A_FULL_REGISTRY, BEYOND_THE_REGISTRY

TARGETS = '[targets]\nhere = "cpu,torch=2.13"\n'
ONLY_IN_FULL = [pytest.param(case, marks=pytest.mark.full) for case in BEYOND_AT_THE_END]


@pytest.mark.parametrize("case", [*BEYOND, *BEYOND_AND_SLOW, *ONLY_IN_FULL], ids=str)
def test_input_beyond_a_limit_is_refused(case, khub, plain_hub):
    done = khub(*case.prepare(khub.use_hub(plain_hub.url), plain_hub), status=None)
    # Advisories and device code that cannot be read are reported, and the command goes on.
    assert done.status > 0 or "warning:" in done.err or '"unreadable": "' in done.out
    assert case.words in done.err + done.out, done.err[:2000]


@pytest.mark.parametrize(
    ("command", "targets"),
    [(install_words(), ""), (["lock"], ""), (["lock"], TARGETS)],
    ids=["install", "lock", "lock for a target"],
)
def test_too_many_kernels_are_refused_before_they_are_fetched(command, targets, khub, plain_hub):
    dependency_tree(1000)(khub.use_hub(plain_hub.url), plain_hub)
    (khub.cwd / "khub.toml").write_text(f'[dependencies]\n"acme/gelu" = 1\n{targets}')
    assert "more than 1000 kernels" in khub(*command, status=1).err
    # The root names 200, of which the first four name the rest.
    assert len(plain_hub.seen("refs")) <= 201


def test_a_lock_holds_a_thousand_kernels_although_a_version_was_passed_over(khub, plain_hub):
    dependency_tree(999)(khub.use_hub(plain_hub.url), plain_hub)
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cuda"], 2), "v2")
    (khub.cwd / "khub.toml").write_text(f'[dependencies]\n"acme/gelu" = ">=1"\n{TARGETS}')
    assert "Taking `acme/gelu@1`" in khub("lock").err
    assert (khub.cwd / "khub.lock").read_text().count("[[kernel]]") == 1000


def test_a_dependency_counts_once_for_each_kernel_that_leads_to_it(khub, plain_hub):
    # 90 + 89 + ... + 1 is 4,095.
    dependency_chain(90)(khub.use_hub(plain_hub.url), plain_hub)
    khub("lock")
    assert len(khub.json(*install_words())["kernels"]) == 91

    dependency_chain(91)(khub, plain_hub)
    before = (khub.cwd / "khub.lock").read_bytes()
    assert "more than 4096 dependencies" in khub("update", status=2).err
    assert (khub.cwd / "khub.lock").read_bytes() == before


def test_a_lock_that_could_not_be_read_again_does_not_replace_a_good_one(khub, plain_hub):
    add_kernel(plain_hub)
    write_project(khub.use_hub(plain_hub.url).cwd, "gelu")
    khub("lock")
    before = (khub.cwd / "khub.lock").read_bytes()

    metadata = json.dumps({"python-depends": names(256)})
    plain_hub.add("acme/gelu", {f"build/torch-b{n}/metadata.json": metadata for n in range(1200)})
    error = khub("update", status=2).err
    assert "the new lock could not be read again" in error and "300000 values" in error
    assert (khub.cwd / "khub.lock").read_bytes() == before


def test_a_token_that_is_too_long_is_refused(khub):
    assert "too long" in khub("auth", "login", "--offline", stdin="t" * 8193, status=2).err


def test_a_registry_refuses_a_request_beyond_a_limit_and_changes_nothing(registry):
    commit = registry.publish("acme/gelu", {"a.py": ""}, branch="main")
    for case in BEYOND_THE_REGISTRY:
        answer = case.prepare(registry)()
        assert 400 <= answer.status < 500 and case.words in answer.text, (case.name, answer.text)
    assert registry.get("/api/kernels/acme/gelu/revision/main").json["sha"] == commit
    assert registry.staged_files() == []


@pytest.mark.parametrize("case", BEYOND_A_FULL_REGISTRY, ids=str)
def test_a_full_repository_takes_no_more(case, registry):
    registry.publish("acme/gelu", {"a.py": ""}, branch="main")
    send = case.prepare(registry)
    refs = registry.get("/api/kernels/acme/gelu/refs").json
    answer = send()
    assert answer.status == 400 and case.words in answer.text, answer.text
    assert registry.get("/api/kernels/acme/gelu/refs").json == refs
