"""A publish that is too large for one commit never shows a part of a build."""

import pytest

from support.builds import release_files

PAIR = ("torch-cpu", "torch-cuda")
ONE = ("torch-cpu",)
# Builds that fit a commit each, and one that does not.
SHAPES = pytest.mark.parametrize(("variants", "count"), [(PAIR, 510), (ONE, 1010)], ids=["2", "1"])


def build(author, variants, count, prefix="new"):
    return author.build(variants, files={f"{prefix}_{n}.txt": "x" for n in range(count)})


def builds_in(paths):
    builds = {}
    for path in paths:
        if path.startswith("build/"):
            builds.setdefault(path.split("/")[1], set()).add(path)
    return builds


def local_builds(author):
    files = [path for path in (author.cwd / "build").rglob("*") if path.is_file()]
    return builds_in(str(path.relative_to(author.cwd)) for path in files)


def watch(plain_hub):
    """Returns a list that gets each state of `v1`'s builds that a request could have seen."""
    repo, heads, states = plain_hub.repo("acme/gelu"), set(), []

    async def look(request):
        if (head := repo.branches.get("v1")) and head not in heads:
            heads.add(head)
            states.append(builds_in(repo.commits[head].files))

    plain_hub.server.gate = look
    return states


def offer_old(plain_hub, variants, count, branch="v1"):
    old = release_files("gelu", list(variants), files={f"old_{n}.txt": "x" for n in range(count)})
    plain_hub.add("acme/gelu", old, branch)
    return builds_in(old)


@SHAPES
def test_a_new_branch_appears_whole_even_if_main_has_much_to_delete(
    author, plain_hub, variants, count
):
    offer_old(plain_hub, ["torch-rocm"], 1100, "main")
    states = watch(plain_hub)
    build(author, variants, count).publish()
    assert states == [local_builds(author)]
    assert set(plain_hub.repo("acme/gelu").branches) == {"main", "v1"}


@SHAPES
def test_a_failed_publish_shows_only_whole_builds_and_can_be_run_again(
    author, plain_hub, variants, count
):
    old = offer_old(plain_hub, variants, 400)
    new = local_builds(build(author, variants, count))
    states = watch(plain_hub)

    plain_hub.fail("commit", 400, skip=1)
    author("publish", status=1)
    plain_hub.fail("commit", "lost-answer")
    assert author.publish()["changed"]

    assert states[-1] == new
    assert all(state[name] in (old[name], new[name]) for state in states for name in variants)
    assert set(plain_hub.repo("acme/gelu").branches) == {"main", "v1"}
    assert not author.publish()["changed"]


@SHAPES
def test_a_commit_that_another_makes_meanwhile_is_kept(author, plain_hub, variants, count):
    def intrude(request, answer):
        plain_hub.add("acme/gelu", {"NOTES.md": "theirs"})
        return answer()

    offer_old(plain_hub, variants, 1)
    plain_hub.fail("commit", intrude, skip=1)
    result = build(author, variants, count).publish()
    files = plain_hub.repo("acme/gelu").files("v1")
    assert "NOTES.md" in files and builds_in(files) == local_builds(author)
    assert len(result["written"]) == len(variants) * (count + 1)


def test_a_branch_is_not_moved_from_a_staging_branch_that_another_has_removed(author, plain_hub):
    def intrude(request, answer):
        del plain_hub.repo("acme/gelu").branches[request.json()["startingPoint"]]
        plain_hub.add("acme/gelu", {"NOTES.md": "theirs"})
        return answer()

    offer_old(plain_hub, ONE, 1)
    plain_hub.fail("branch", intrude, path="*/branch/v1")
    build(author, ONE, 1010).publish()
    assert "NOTES.md" in plain_hub.repo("acme/gelu").files("v1")


def test_one_pull_request_gets_all_the_commits(author, plain_hub):
    offer_old(plain_hub, PAIR, 1)
    plain_hub.fail("commit", "lost-answer", times=2)
    build(author, PAIR, 510).publish("--create-pr")
    repo = plain_hub.repo("acme/gelu")
    assert list(repo.pull_requests) == ["refs/pr/1"]
    assert builds_in(repo.files("refs/pr/1")) == local_builds(author)


def test_a_yank_does_not_recommend_a_commit_between_the_parts(author, plain_hub):
    offer_old(plain_hub, ONE, 1)
    good = plain_hub.repo("acme/gelu").branches["v1"]
    build(author, ONE, 1010).publish()
    author("yank", "acme/gelu@1", "--reason", "wrong results")
    assert good.encode() in plain_hub.repo("acme/gelu").files()["khub-advisories.json"]


def test_khubs_own_registry_takes_the_parts(author, registry):
    author.use_hub(registry.url, registry.token).build().publish()
    assert build(author, ONE, 1010).publish("--create-pr")["pull_requests"]
    assert author.publish()["changed"] and not author.publish()["changed"]
