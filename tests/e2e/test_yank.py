"""`khub yank` and `khub audit`."""

import json

import pytest

from support.builds import release_files
from support.projects import depends_on
from support.publishing import writes_to

BOTH = ["torch-cpu", "torch-universal"]
TARGET = ("--target", "cpu,torch=2.13", "--no-link")
YANK_CPU = ("yank", "acme/gelu@1", "--variant", "*-cpu", "--reason", "wrong results")


@pytest.fixture
def user(khub, plain_hub):
    (khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    return khub.use_hub(plain_hub.url)


def release(author, mark, variants=BOTH):
    return author.build(variants, files={"mark.py": mark}).publish()["commit"]


def yanks_on(plain_hub):
    return json.loads(plain_hub.repo("acme/gelu").files("main")["khub-advisories.json"])["yanks"]


def installed(user):
    return user.json("install", "acme/gelu", "--upgrade", *TARGET)["kernels"][0]["variant"]


def test_one_build_is_yanked_alone_and_can_be_restored(author, user, plain_hub):
    good, bad = release(author, "good"), release(author, "bad")

    result = author.json(*YANK_CPU)

    assert result["yanked"] == [{"variant": "torch-cpu", "reason": "wrong results", "use": good}]
    assert plain_hub.repo("acme/gelu").branches["v1"] == bad
    assert not author.json(*YANK_CPU)["changed"]
    assert installed(user) == "torch-universal"

    assert len(author.json("yank", "acme/gelu@1", "--undo")["restored"]) == 1
    assert yanks_on(plain_hub) == []
    assert installed(user) == "torch-cpu"


def test_with_no_build_left_users_are_told_the_last_good_one(author, user):
    good = release(author, "good", ["torch-cpu"])
    release(author, "bad", ["torch-cpu"])
    author(*YANK_CPU)

    done = user("install", "acme/gelu", *TARGET, status=3)

    assert "wrong results" in done.err
    assert f"acme/gelu@rev:{good}" in done.err
    user("install", f"acme/gelu@rev:{good}", *TARGET)


def test_a_yank_lasts_until_that_variant_is_replaced(author, user):
    release(author, "bad")
    author(*YANK_CPU)

    release(author, "other", ["torch-cuda"])
    assert installed(user) == "torch-universal"
    release(author, "fixed", ["torch-cpu"])
    assert installed(user) == "torch-cpu"


def test_the_recommended_build_is_never_a_yanked_one(author, plain_hub):
    plain_hub.add("acme/gelu", {"build/torch-cpu/__init__.py": "legacy = 1"}, branch="main")
    first, second = release(author, "1"), release(author, "2")
    release(author, "3")
    same_bad_build = release(author, "3", ["torch-cuda"])

    assert author.json(*YANK_CPU)["yanked"][0]["use"] == second
    assert "same files" in author(*YANK_CPU, "--use", same_bad_build, status=2).err
    author("yank", f"acme/gelu@rev:{second}", *YANK_CPU[2:])
    assert [yank["use"] for yank in yanks_on(plain_hub)] == [first, first]
    author("yank", f"acme/gelu@rev:{first[:10]}", *YANK_CPU[2:])
    assert [yank.get("use") for yank in yanks_on(plain_hub)] == [None] * 3


@pytest.mark.parametrize(("commits_since", "is_found"), [(20, True), (21, False)])
def test_the_last_good_build_is_sought_in_twenty_commits(
    author, plain_hub, commits_since, is_found
):
    good = release(author, "good")
    release(author, "bad")
    for number in range(commits_since - 1):
        plain_hub.add("acme/gelu", {"notes.txt": str(number)})

    assert author.json(*YANK_CPU)["yanked"][0].get("use") == (good if is_found else None)


def test_a_locked_build_installs_with_a_warning_and_fails_the_audit(author, user):
    good, bad = release(author, "good"), release(author, "bad")
    user("lock")
    assert user.json("audit") == {"kernels": 1, "yanked": []}
    author(*YANK_CPU)

    done = user("sync", *TARGET, "--json")
    assert done.json["kernels"][0]["variant"] == "torch-cpu"
    assert "wrong results" in done.err

    (finding,) = user.json("audit", status=7)["yanked"]
    assert (finding["commit"], finding["variant"], finding["use"]) == (bad, "torch-cpu", good)
    assert f"khub add acme/gelu@rev:{good}" in finding["fix"]
    assert "wrong results" in user("audit", "--offline", status=7).out

    release(author, "fixed")
    assert "khub update acme/gelu" in user("audit", status=7).err
    user("update", "acme/gelu")
    user("audit")


def test_any_sync_that_fetches_learns_of_a_yank(author, user):
    release(author, "bad", ["torch-cpu", "torch-cuda", "torch-rocm"])
    user("sync", *TARGET)
    author("yank", "acme/gelu@1", "--variant", "*-cuda", "--reason", "wrong results")
    gpu = ("--target", "nvidia/h100,torch=2.13,cuda=13.0", "--no-link")
    assert "(torch-cuda) is yanked: wrong results" in user("sync", *gpu).err

    author("yank", "acme/gelu@1", "--reason", "hangs")
    done = user("sync", "--all-variants", *TARGET, "--json")
    kernels = done.json["kernels"]
    assert [done.err.count(f"({one['variant']}) is yanked") for one in kernels] == [1, 1, 1]
    assert [one["variant"] for one in kernels if one["changed"]] == ["torch-rocm"]


def test_a_warm_cache_learns_of_a_yank_by_an_audit(author, user, plain_hub):
    release(author, "bad")
    user("sync", *TARGET)
    author(*YANK_CPU)
    plain_hub.requests.clear()
    user("sync", *TARGET)
    assert plain_hub.requests == []

    user("audit", status=7)
    assert "wrong results" in user("sync", *TARGET).err
    (fit,) = user.json("status", *TARGET[:2])["kernels"][0]["targets"]
    assert (fit["state"], fit["yanked"]) == ("fits", True)
    assert "torch-cpu (yanked)" in user("status", *TARGET[:2]).out


def test_a_locked_build_installs_although_its_yanks_cannot_be_had(author, user, plain_hub):
    release(author, "any")
    user("lock")
    plain_hub.fail("resolve", 403, times=None, path="*khub-advisories.json")
    assert "new yanks are not known" in user("sync", *TARGET).err


def test_a_yanked_dependency_of_a_kernel_gets_a_fix_that_works(author, user, plain_hub):
    release(author, "good")
    good = plain_hub.repo("acme/gelu").branches["v1"]
    release(author, "bad")
    top = release_files("top", ["torch-cpu"], metadata=depends_on("acme/gelu@1"))
    plain_hub.add("acme/top", top)
    (user.cwd / "khub.toml").write_text('[dependencies]\n"acme/top" = 1\n')
    user("lock")
    author("yank", "acme/gelu@1", "--reason", "wrong results")

    fix = user.json("audit", status=7)["yanked"][0]["fix"]
    assert fix == f"run `khub add acme/gelu@rev:{good}`"
    lock = (user.cwd / "khub.lock").read_bytes()
    assert "`acme/top@1` depends on `acme/gelu@1`" in user("update", status=3).err
    assert (user.cwd / "khub.lock").read_bytes() == lock

    user("add", f"acme/gelu@rev:{good}", "--no-sync")
    user("audit")
    user("remove", "acme/gelu", status=3)

    release(author, "fixed")
    user("remove", "acme/gelu")
    user("update", "acme/gelu")
    user("audit")


def test_fewer_targets_are_not_advised_where_every_build_is_yanked(author, user):
    release(author, "bad")
    author("yank", "acme/gelu@1", "--reason", "wrong results")
    with (user.cwd / "khub.toml").open("a") as file:
        file.write('[targets]\nold = "cpu,torch=2.12"\nnew = "cpu,torch=2.13"\n')
    error = user.json("lock", status=3)["error"]
    assert "wrong results" in error["message"]
    assert "--target" not in error["hint"]


def test_an_update_drops_a_yanked_build_that_has_no_replacement(author, user):
    release(author, "bad")
    user("lock")
    author(*YANK_CPU)
    assert "khub update acme/gelu" in user("audit", status=7).err
    user("update", "acme/gelu")
    user("audit")


def test_an_audit_that_cannot_ask_the_hub_does_not_pass(author, user, plain_hub):
    release(author, "any")
    user("audit", status=6)
    user("lock")
    refusal = plain_hub.fail("resolve", 403, times=None)
    user("audit", status=4)
    plain_hub.faults.remove(refusal)
    plain_hub.add("acme/gelu", {"khub-advisories.json": '{"format": 2}'}, branch="main")
    assert "newer khub" in user("audit", status=2).err
    plain_hub.repos.clear()
    user("audit", status=3)


def test_two_yanks_at_once_are_both_kept(author, plain_hub):
    commit = release(author, "bad")
    theirs = {"commit": commit, "variant": "torch-universal", "reason": "theirs"}

    def interfere(request, answer):
        text = json.dumps({"format": 1, "yanks": [theirs]})
        plain_hub.add("acme/gelu", {"khub-advisories.json": text}, branch="main")
        return answer()

    plain_hub.fail("commit", interfere)
    author(*YANK_CPU)
    assert [yank["reason"] for yank in yanks_on(plain_hub)] == ["theirs", "wrong results"]


def test_a_yank_that_is_unclear_changes_nothing(author, plain_hub):
    release(author, "one")
    author.build(BOTH, version=2).publish()
    plain_hub.requests.clear()

    for arguments, status, words in [
        (["acme/gelu@1"], 2, "needs a reason"),
        (["acme/gelu", "--reason", "x"], 2, "more than one version"),
        (["acme/gelu@3", "--reason", "x"], 3, "v1, v2"),
        (["acme/gelu@1", "--reason", "x", "--variant", "*rocm*"], 3, "it has torch-cpu"),
        (["acme/gelu@1", "--undo", "--reason", "x"], 2, "takes neither"),
    ]:
        assert words in author("yank", *arguments, status=status).err
    assert "needs a token" in author(*YANK_CPU, env={"HF_TOKEN": None}, status=4).err
    assert writes_to(plain_hub) == []


def test_advisories_that_cannot_be_read_do_not_erase_the_known_yanks(author, user, plain_hub):
    release(author, "bad")
    author.json(*YANK_CPU)
    assert installed(user) == "torch-universal"
    plain_hub.add("acme/gelu", {"khub-advisories.json": "{"}, "main")
    assert installed(user) == "torch-universal"
