"""Publishing when rights are missing, the network fails, or others publish at the same time."""

import threading

import pytest

from support.builds import release_files
from support.http_server import Response
from support.publishing import Author, writes_to


def variants_on(repo, branch="v1"):
    return {path.split("/")[1] for path in repo.files(branch) if path.startswith("build/")}


@pytest.mark.parametrize(
    ("token", "words"),
    [(None, "needs a token"), ("hf_unknown", "token"), ("hf_reader", "may only read")],
)
def test_a_token_that_cannot_write_is_found_before_any_write(author, plain_hub, token, words):
    plain_hub.add_token("hf_reader", role="read")
    done = author.build()("publish", env={"HF_TOKEN": token}, status=4)
    assert words in done.err
    assert "khub auth login" in done.err
    assert writes_to(plain_hub) == []


def test_a_token_that_may_not_create_kernels_is_told_the_ways_on(author, plain_hub):
    token = plain_hub.add_token("hf_unapproved", may_create_kernels=False)
    done = author.build(files={"a.bin": b"1"})("publish", env={"HF_TOKEN": token}, status=4)

    for words in ("may not create kernel repositories", "approval", "khub serve", "--repo-id"):
        assert words in done.err
    assert writes_to(plain_hub) == ["create"]


def test_an_outsider_uploads_nothing_and_is_offered_a_pull_request(author, plain_hub):
    plain_hub.repo("acme/gelu")
    token = plain_hub.add_token("hf_guest", "guest", orgs=["other"])
    done = author.build(files={"a.bin": b"1"})("publish", env={"HF_TOKEN": token}, status=4)
    assert "--create-pr" in done.err
    assert writes_to(plain_hub) == []


@pytest.mark.parametrize("fault", [429, 503, "drop", "lost-answer"])
def test_every_route_may_fail_once(author, plain_hub, fault):
    plain_hub.part_size = 100
    routes = ["whoami", "create", "preupload", "batch", "lfs-put", "lfs-part", "lfs-complete"]
    faults = [plain_hub.fail(route, fault) for route in [*routes, "lfs-verify", "branch", "commit"]]

    result = author.build(files={"small.bin": b"1", "large.bin": b"2" * 250}).publish()

    assert all(fault.hits == 1 for fault in faults)
    repo = plain_hub.repo("acme/gelu")
    assert set(repo.branches) == {"main", "v1"}
    assert [commit.id for commit in repo.history("v1")] == [result["commit"], repo.branches["main"]]


def test_a_commit_whose_answer_was_lost_is_not_made_twice(author, plain_hub):
    first = author.build().publish()["commit"]
    plain_hub.fail("commit", "lost-answer", times=None)

    result = author.build(files={"new.py": ""}).publish()

    assert result["changed"]
    history = plain_hub.repo("acme/gelu").history("v1")
    assert [commit.id for commit in history[:2]] == [result["commit"], first]


@pytest.mark.parametrize("fault", ["lost-answer", 503])
def test_a_pull_request_is_opened_exactly_once(author, plain_hub, fault):
    author.build().publish()
    plain_hub.fail("commit", fault)

    result = author.build(files={"new.py": ""}).publish("--create-pr")

    assert plain_hub.repo("acme/gelu").pull_requests == {"refs/pr/1": result["commit"]}
    assert result["pull_requests"][0].endswith("/discussions/1")


@pytest.mark.parametrize(("route", "skip"), [("lfs-verify", 1), ("commit", 0), ("branch", 1)])
def test_a_killed_publish_is_invisible_and_resumes(author, plain_hub, route, skip):
    author.build(files={"a.bin": b"a", "b.bin": b"b"})
    reached = threading.Event()

    def stall(request, answer):
        reached.set()
        return Response(silence="stall")

    plain_hub.fail(route, stall, skip=skip)
    with author.start("publish") as process:
        assert reached.wait(300)
        process.kill()

    repo = plain_hub.repo("acme/gelu")
    assert "v1" not in repo.branches
    assert variants_on(repo, "main") == set()

    author.publish()
    assert set(repo.branches) == {"main", "v1"}
    assert variants_on(repo) == {"torch-cpu"}
    assert len(plain_hub.seen("lfs-put")) == 2


def interfere(plain_hub, files):
    """Has another publisher land just before the next commit arrives."""

    def action(request, answer):
        plain_hub.add("acme/gelu", files)
        return answer()

    plain_hub.fail("commit", action)


@pytest.mark.parametrize("branch_exists", [True, False])
def test_a_publisher_who_loses_the_race_lands_on_top(author, plain_hub, branch_exists):
    if branch_exists:
        author.build().publish()
    interfere(plain_hub, release_files("gelu", ["torch-rocm"]))

    author.build(["torch-cpu", "torch-cuda"], files={"a.bin": b"a"}).publish()

    repo = plain_hub.repo("acme/gelu")
    assert variants_on(repo) == {"torch-cpu", "torch-cuda", "torch-rocm"}
    assert set(repo.branches) == {"main", "v1"}
    assert len(plain_hub.seen("lfs-put")) == 1


def test_what_landed_meanwhile_is_compared_too(author, plain_hub):
    other_api = {"__init__.py": "__all__ = ['other']"}
    interfere(plain_hub, release_files("gelu", ["torch-rocm"], files=other_api))

    assert "needs a new major" in author.build()("publish", status=5).err
    repo = plain_hub.repo("acme/gelu")
    assert variants_on(repo) == {"torch-rocm"}
    assert set(repo.branches) == {"main", "v1"}


def test_jobs_that_publish_different_variants_at_once_are_all_kept(plain_hub, tmp_path):
    variants = {"torch-cpu", "torch-cuda", "torch-rocm"}
    plain_hub.server.delay = 0.01
    jobs = [Author(tmp_path / name).use_hub(plain_hub.url, plain_hub.token) for name in variants]
    for job, name in zip(jobs, variants, strict=True):
        job.build([name])

    for process in [job.start("publish") for job in jobs]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors

    repo = plain_hub.repo("acme/gelu")
    assert variants_on(repo) == variants
    assert set(repo.branches) == {"main", "v1"}
    assert len(repo.history("v1")) == 4


@pytest.mark.parametrize(
    ("fault", "path", "words"),
    [("corrupt", "*.json", "comes back with other bytes"), (404, "*.bin", "cannot be fetched")],
)
def test_a_release_that_does_not_read_back_is_an_error(author, plain_hub, fault, path, words):
    plain_hub.fail("content", fault, times=None, path=path)
    done = author.build(files={"a.bin": b"a"})("publish", status=5)
    assert words in done.err
    assert "the builds were committed" in done.err


@pytest.mark.parametrize(
    ("route", "answer", "status", "words"),
    [
        ("preupload", {"files": []}, 4, "leaves out"),
        ("batch", {"objects": 1}, 4, "malformed"),
        ("commit", {"commitOid": "../x"}, 4, "not a commit id"),
    ],
)
def test_a_malformed_answer_is_blamed_on_the_hub(author, plain_hub, route, answer, status, words):
    plain_hub.fail(route, Response.of_json(answer))
    assert words in author.build(files={"a.bin": b"a"})("publish", status=status).err
    assert "v1" not in plain_hub.repo("acme/gelu").branches


def test_a_file_that_the_hub_would_ignore_stops_the_publish(author, plain_hub):
    def ignore_all(request, answer):
        files = request.json()["files"]
        ignored = [{**file, "uploadMode": "regular", "shouldIgnore": True} for file in files]
        return Response.of_json({"files": ignored})

    plain_hub.fail("preupload", ignore_all)
    assert ".gitignore" in author.build()("publish", status=5).err
    assert writes_to(plain_hub) == ["create"]


def test_a_file_that_changes_during_the_upload_is_not_published(author, plain_hub):
    def edit(request, answer):
        (author.cwd / "build/torch-cpu/data.py").write_text("x = 2")
        return answer()

    plain_hub.fail("preupload", edit)
    done = author.build(files={"data.py": "x = 1"})("publish", status=5)
    assert "changed while it was being published" in done.err
    assert "v1" not in plain_hub.repo("acme/gelu").branches
