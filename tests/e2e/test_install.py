"""`khub install` and the commands around it, against the plain hub."""

import asyncio
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from support.builds import build_files, release_files, write_files
from support.caches import stamps, without_privileges
from support.cli import DEAD_HUB, KHUB
from support.projects import depends_on
from support.user import CPU


def redirect(destination):
    return {"kernel-status.toml": f'kind = "redirect"\ndestination = "{destination}"\n'}


def test_an_alias_is_installed_listed_verified_and_uninstalled(user):
    repo = "kernels-community/flash-attn2"
    commit = user.offer(repo)
    kernel = user.install("flash-attn")
    assert (kernel["kernel"], kernel["version"], kernel["commit"]) == (repo, 1, commit)
    assert (kernel["variant"], kernel["verdict"]) == (CPU, "yes")
    folder = user.khub.cache / "kernels--kernels-community--flash-attn2"
    assert kernel["path"] == str(folder / "snapshots" / commit / "build" / CPU)
    assert (folder / "refs" / "v1").read_text() == commit
    assert user.venv.run("import flash_attn2; print(flash_attn2.VARIANT)") == CPU

    assert [one["module"] for one in user.khub.json("list")["kernels"]] == ["flash_attn2"]
    assert user.khub.json("info", "flash-attn")["installed"] == [CPU]
    assert "Verified" in user.khub("verify").out

    user.khub("uninstall", "flash-attn")
    assert "ModuleNotFoundError" in user.venv.try_run("import flash_attn2").stderr
    assert not Path(kernel["path"]).exists()
    assert user.khub.json("list")["kernels"] == []
    assert "is not installed" in user.khub("uninstall", "flash-attn", status=3).err


@pytest.mark.parametrize("flags", [[], ["--no-link"], ["--link-mode", "copy"]])
def test_a_second_install_asks_nothing_and_writes_nothing(user, flags):
    user.offer("acme/base")
    user.offer("acme/gelu", metadata=depends_on("acme/base@1"))
    user.install("acme/gelu", *flags)
    user.offer("acme/gelu", version=2)
    user.hub.requests.clear()
    before = stamps(user.khub.home, user.venv.site.parent)

    assert user.install("acme/gelu", *flags)["changed"] is False
    assert user.hub.requests == []
    assert stamps(user.khub.home, user.venv.site.parent) == before
    assert user.install("acme/gelu", "--upgrade", *flags)["version"] == 2


def name_of(request):
    """`resolve:metadata.json`, or `tree:build`; a listing's later pages are all `next page`."""
    if "cursor" in request.query:
        return "next page"
    if request.route == "tree":
        return "tree:" + request.path.rpartition("/")[2]
    if request.file.endswith(".py"):
        return f"{request.route}:code"
    return f"{request.route}:{request.file.rpartition('/')[2]}".rstrip(":")


class Lockstep:
    """Answers in rounds: a round's requests only once all of them have come, and any other request
    only after the last round. A client that needs more rounds than these stalls."""

    def __init__(self, *rounds):
        self.rounds = [list(names) for names in rounds]
        self.answered = [asyncio.Event() for _ in rounds]
        self.stalled_on = None

    async def __call__(self, request):
        index = next((n for n, names in enumerate(self.rounds) if name_of(request) in names), None)
        if index is not None:
            self.rounds[index].remove(name_of(request))
        for names, event in zip(self.rounds, self.answered, strict=True):
            if names:
                break
            event.set()
        try:
            await asyncio.wait_for(self.answered[-1 if index is None else index].wait(), 60)
        except TimeoutError:
            self.stalled_on = self.stalled_on or next(names for names in self.rounds if names)[:]
            for event in self.answered:
                event.set()


def test_bytes_flow_after_five_round_trips_however_many_files(user):
    user.hub.page_size = 50
    user.offer("acme/gelu", files={f"part{n}.py": f"n = {n}" for n in range(300)})
    first = ["refs", "overview", "resolve:kernel-status.toml", "resolve:khub-advisories.json"]
    lockstep = user.hub.server.gate = Lockstep(
        first,
        ["tree:build", "resolve:kernel-status.toml"],
        [f"tree:{CPU}", "resolve:metadata.json"],
        ["resolve-cache:metadata.json"],
        ["resolve:code"],
        ["resolve-cache:code"],  # Its answer is a file's bytes.
    )
    user.install("acme/gelu")
    assert lockstep.stalled_on is None
    assert not any(lockstep.rounds)
    assert len(user.code_downloads()) == 301


def test_offline_the_cache_serves_a_new_environment(user, environments):
    user.offer("acme/gelu")
    assert "offline" in user.refused("acme/gelu", "--offline", status=4)
    user.install("acme/gelu")
    other = environments.with_torch()
    user.install("acme/gelu", "--python", other.path, env={"HF_HUB_OFFLINE": "1"})
    assert other.run("import gelu; print(gelu.VERSION)") == "1"


def test_without_a_hub_a_refusal_says_what_the_cache_holds(user, environments):
    user.offer("acme/gelu", metadata={"digest": None})
    user.install("acme/gelu")
    older = environments.with_torch("2.12.0").path
    said = user.khub("install", "acme/gelu", "--python", older, "--offline", status=4).err
    assert "built for Torch 2.13, not 2.12" in said

    same = ["install", "acme/gelu", "--python", environments.with_torch().path]
    user.hub.fail("refs", "drop", times=None)
    assert "`--offline` takes `acme/gelu@1` from the cache" in user.khub(*same, status=4).err
    shutil.rmtree(user.khub.cache / "kernels--acme--gelu" / "khub")
    assert "another program downloaded" in user.khub(*same, "--offline", status=4).err


def test_a_lower_version_in_the_cache_is_kept_and_khub_says_so(user):
    older = ["--target", "cpu,torch=2.12"]
    user.offer("acme/gelu", [CPU.replace("213", "212")], version=1)
    user.offer("acme/gelu", version=2)
    user.install("acme/gelu")
    user.install("acme/gelu", *older)
    user.hub.requests.clear()
    for offline in ([], ["--offline"]):
        assert "took `acme/gelu@1`" in user.khub("install", "acme/gelu", *older, *offline).err
    assert user.hub.requests == []


def test_what_a_kill_while_linking_leaves_is_swept_by_the_next_run(user, injury, tmp_path):
    for version in (1, 2):
        user.offer("acme/gelu", version=version)
        user.install(f"acme/gelu@{version}")
    user.install("acme/gelu@1")
    user.install("acme/gelu@2", env=injury(count=tmp_path / "count"))
    changes, left = int((tmp_path / "count").read_text()), 0
    for kill_at in {changes // 2, *range(changes - 16, changes, 2)}:
        user.install("acme/gelu@1")
        user.khub("install", "acme/gelu@2", env=injury(kill_at=kill_at), status=None)
        left += len(list(user.venv.links.glob(".khub-tmp-*")))
        user.install("acme/gelu@2")
        assert not list(user.venv.links.glob(".khub-tmp-*"))
        assert len(list(user.venv.links.glob("khub_kernel_gelu-*"))) == 1
    assert left


def test_a_no_op_sweeps_a_dead_process_folder_and_spares_a_live_one(user, injury, tmp_path):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    kill_at = 0
    while not (left := list(user.venv.links.glob(".khub-tmp-*"))):
        kill_at += 1
        user.khub("uninstall", "acme/gelu", env=injury(kill_at=kill_at), status=-9)
    boot_and_namespace = left[0].name.rsplit("-", 2)[0]
    live = user.venv.links / f"{boot_and_namespace}-{os.getpid()}-0"
    live.mkdir()
    assert user.install("acme/gelu")["changed"] is False
    assert list(user.venv.links.glob(".khub-tmp-*")) == [live]


def test_a_copy_outlives_the_cache(user):
    user.offer("acme/gelu")
    user.install("acme/gelu", "--link-mode", "copy")
    shutil.rmtree(user.khub.cache)
    for surroundings in ({}, {"LD_LIBRARY_PATH": "/opt/lib", "HF_HUB_CACHE": user.khub.cwd}):
        assert user.install("acme/gelu", "--hub", DEAD_HUB, env=surroundings)["changed"] is False
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "1"
    user.khub("verify")
    next((user.venv.links / "gelu").glob(f"**/{CPU}/__init__.py")).write_text("x = 1")
    assert "__init__.py" in user.khub("verify", status=5).err


def test_a_read_only_environment_works_among_other_libraries(user):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    user.khub.run("chmod", "-R", "a-w", user.venv.site.parent)
    command = without_privileges(KHUB, "install", "acme/gelu")
    assert "Kept" in user.khub.run(*command, env={"LD_LIBRARY_PATH": "/opt/lib"}).out


def test_verify_finds_an_edit_and_install_repairs_it(user):
    user.offer("acme/gelu")
    source = Path(user.install("acme/gelu")["path"], "__init__.py")
    source.resolve().chmod(0o644)
    source.write_text(source.read_text().replace("1", "7"))
    assert "`__init__.py` was changed" in user.khub("verify", "acme/gelu", status=5).err
    assert "repairing" in user.khub("install", "acme/gelu").err
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "1"


def test_after_a_torch_upgrade_the_import_names_the_repair(user):
    newer = CPU.replace("213", "214")
    user.offer("acme/gelu", [CPU, newer])
    user.install("acme/gelu")
    user.venv.add_torch("2.14.0")
    assert "khub install acme/gelu@1" in user.venv.try_run("import gelu").stderr
    problems = user.khub.json("doctor", status=1)["problems"]
    assert [problem["fix"] for problem in problems] == ["run `khub install acme/gelu@1`"]
    user.install("acme/gelu@1")
    assert user.venv.run("import gelu; print(gelu.VARIANT)") == newer


@pytest.mark.parametrize(
    "metadata", [False, b'{"version": 1, "license": "MIT", "python-depends": []}']
)
def test_old_builds_with_little_or_no_metadata_install(user, metadata):
    files = {"gelu/__init__.py": "AGE = 'old'", **({"metadata.json": metadata} if metadata else {})}
    user.hub.add("acme/gelu", files, "main", prefix=f"build/{CPU}")
    assert user.install("acme/gelu")["version"] is None
    assert user.venv.run("import gelu; print(gelu.AGE)") == "old"


def test_a_near_miss_or_a_model_repository_is_named(user):
    user.offer("acme/fused-ops")
    user.hub.add("acme/legacy", release_files("legacy", [CPU]), "main", kind="model")
    assert "did you mean `acme/fused-ops`?" in user.refused("acme/fused_ops")
    assert "is a model repository" in user.refused("acme/legacy")
    assert "its versions are 1" in user.refused("acme/fused-ops@2")
    assert user.install("ACME/Fused-Ops")["kernel"] == "acme/fused-ops"


def test_a_publisher_must_be_marked_listed_or_allowed(user):
    for name in ("a", "b"):
        user.offer(f"stranger/{name}", trusted=False)
    assert "--trust" in user.refused("stranger/a", status=5)
    assert user.hub.downloads() == []
    user.install("stranger/a", "--trust")
    user.khub.write_config('[trust]\npublishers = ["stranger"]\n')
    user.install("stranger/b")


def test_dependencies_are_followed_through_a_cycle_and_go_with_their_kernel(user):
    user.offer("acme/top", metadata=depends_on("acme/mid@1"))
    user.offer("acme/mid", metadata=depends_on("acme/low@1"))
    user.offer("acme/low", metadata=depends_on("acme/top@1"))
    user.offer("acme/other", metadata=depends_on("acme/shared@1"))
    user.offer("acme/shared")
    kernels = user.khub.json("install", "acme/top")["kernels"]
    assert [one["kernel"] for one in kernels] == ["acme/top", "acme/mid", "acme/low"]
    user.install("acme/other")
    user.khub("uninstall", "acme/top")
    left = [one["kernel"] for one in user.khub.json("list")["kernels"]]
    assert left == ["acme/other", "acme/shared"]


def test_of_two_majors_only_the_direct_one_is_linked(user):
    user.offer("acme/base", version=1)
    user.offer("acme/base", version=2)
    user.offer("acme/top", metadata=depends_on("acme/base@1"))
    assert len(user.khub.json("install", "acme/top", "acme/base@2")["kernels"]) == 3
    assert user.venv.run("import base; print(base.VERSION)") == "2"


def test_a_dependency_must_pass_trust_and_nothing_is_linked_without_it(user):
    user.offer("stranger/base", trusted=False)
    user.offer("acme/top", metadata=depends_on("stranger/base@1"))
    assert "needed by `acme/top@1`" in user.khub("install", "acme/top", status=5).err
    assert user.khub.json("list")["kernels"] == []


def test_a_redirect_is_followed_and_remembered(user):
    user.offer("acme/new")
    user.hub.add("acme/old", redirect("acme/new"), "main")
    result = user.khub("install", "acme/old")
    assert "`acme/old` has moved to `acme/new`" in result.err
    assert user.install("acme/old", "--hub", DEAD_HUB)["kernel"] == "acme/new"


def test_a_kernel_is_uninstalled_by_its_former_id_in_any_letter_case(user):
    user.offer("acme/new")
    user.hub.add("acme/Old", redirect("acme/new"), "main")
    user.install("acme/Old")
    assert user.khub.json("uninstall", "acme/Old")["kernels"][0]["kernel"] == "acme/new"
    assert user.khub.json("list")["kernels"] == []


@pytest.mark.parametrize("flags", [[], ["--no-link"]])
def test_a_dependency_that_moved_to_another_version_needs_no_hub_again(user, flags):
    user.offer("acme/new", version=3)
    moved = {"kernel-status.toml": redirect("acme/new")["kernel-status.toml"] + 'revision = "v3"'}
    user.hub.add("acme/old", moved, "main")
    user.offer("acme/top", metadata=depends_on("acme/old@1"))
    user.install("acme/top", *flags)
    user.hub.requests.clear()
    for offline in ([], ["--offline"]):
        kernels = user.khub.json("install", "acme/top", *flags, *offline)["kernels"]
        assert [(one["kernel"], one["version"], one["changed"]) for one in kernels] == [
            ("acme/top", 1, False),
            ("acme/new", 3, False),
        ]
    assert user.hub.requests == []
    user.khub("install", "acme/old@2", "--offline", *flags, status=4)


def test_a_machine_with_only_mlx_is_not_told_that_it_has_no_framework(user):
    user.offer("acme/gelu")
    assert "install Torch or" not in user.refused("acme/gelu", "--target", "cpu,mlx=true")


def test_a_redirect_must_end_and_must_pass_trust(user):
    user.hub.add("acme/a", redirect("acme/b"), "main")
    user.hub.add("acme/b", redirect("acme/a"), "main")
    assert "loop" in user.refused("acme/a")
    user.offer("stranger/new", trusted=False)
    user.hub.add("acme/c", redirect("stranger/new"), "main")
    assert "stranger" in user.refused("acme/c", status=5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"__init__.py": b"other = 1"}, "__init__.py"),
        ({"extra.py": b""}, "extra.py"),
        ({"metadata.json": b"[" * 100_000}, "nested deeper"),
        ({"metadata.json": b'{"digest": {"algorithm": "sha256", "files": {"../x": ""}}}'}, "../x"),
    ],
)
def test_files_that_belie_their_metadata_are_refused(user, change, words):
    user.hub.add("acme/gelu", {**build_files("gelu", CPU), **change}, prefix=f"build/{CPU}")
    assert words in user.refused("acme/gelu", status=5)


def test_a_folder_whose_name_is_no_variant_is_skipped_with_a_warning(user):
    user.offer("acme/gelu", [CPU, "junk"])
    assert "skipping `build/junk`" in user.khub("install", "acme/gelu").err


def test_missing_python_packages_come_with_their_command(user):
    user.venv.add_real("pip")
    user.offer("acme/gelu", metadata={"python-depends": ["einops", "--index-url=x"]})
    said = user.khub("install", "acme/gelu").err
    assert "pip install" in said
    assert "einops`, or give `--with-deps`" in said
    assert "the catalog does not know" in said


ALIASED = "[dependencies]\nflash-attn = { version = 1, alias = true }\n"


def test_an_alias_needs_the_packages_of_what_it_stands_for(user):
    user.offer("kernels-community/flash-attn2")
    assert "einops" not in user.khub("install", "flash-attn").err
    assert "missing: einops" in user.khub("install", "flash-attn", "--alias").err
    assert "einops" in user.khub("doctor", status=None).out
    (user.khub.cwd / "khub.toml").write_text(ALIASED)
    assert "missing: einops" in user.khub("sync").err
    user.venv.add_package("einops")
    assert "einops" not in user.khub("sync").err


@pytest.mark.parametrize("command", ["install acme/gelu", "install flash-attn --alias", "sync"])
def test_with_deps_runs_the_real_installer(user, tmp_path, command):
    with zipfile.ZipFile(tmp_path / "einops-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("einops/__init__.py", "HERE = True")
        wheel.writestr(
            "einops-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: einops\nVersion: 1.0\n"
        )
        wheel.writestr(
            "einops-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        wheel.writestr("einops-1.0.dist-info/RECORD", "")
    user.venv.add_real("pip")
    user.offer("acme/gelu", metadata={"python-depends": ["einops"]})
    user.offer("kernels-community/flash-attn2")
    (user.khub.cwd / "khub.toml").write_text(ALIASED)
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path}
    user.khub(*command.split(), "--with-deps", env=index)
    assert user.venv.run("import einops; print(einops.HERE)") == "True"


def test_a_target_that_is_not_this_environment_fills_only_the_cache(user):
    variant = "torch212-cxx11-cu128-x86_64-linux"
    user.offer("acme/gelu", {variant: ["9.0"]})
    result = user.khub("install", "acme/gelu", "--target", "nvidia/h100,torch=2.12,cuda=12.8")
    assert "Linked nothing" in result.err
    assert "Assumed" in result.err
    assert [one["module"] for one in user.khub.json("list")["kernels"]] == [None]
    user.khub("uninstall", "acme/gelu")
    assert user.khub.json("list")["kernels"] == []


def test_a_folder_of_builds_is_installed_and_follows_its_changes(user):
    write_files(user.khub.cwd / "gelu", release_files("gelu", [CPU, "torch-cuda"]))
    assert user.install("./gelu")["kernel"] == "local/gelu"
    assert user.install("./gelu")["changed"] is False
    write_files(user.khub.cwd / "gelu", release_files("gelu", [CPU], version=2))
    user.install("./gelu")
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "2"
    assert user.khub.json("why", "./gelu")["chosen"] == CPU
    assert user.hub.requests == []


def test_a_name_that_another_kernel_has_comes_with_the_command_that_frees_it(user):
    write_files(user.khub.cwd / "gelu", release_files("gelu", [CPU], version=7))
    user.offer("acme/gelu")
    user.install("./gelu")
    assert "`khub uninstall local/gelu` frees it" in user.khub("install", "acme/gelu").err
    user.khub("uninstall", "local/gelu")
    user.install("acme/gelu")
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "1"


def test_a_yank_for_another_platform_does_not_make_khub_list_every_file(user):
    other = CPU.replace("213", "212")
    commit = user.offer("acme/gelu", [CPU, other])
    yank = {"commit": commit, "variant": other, "reason": "wrong"}
    advisories = json.dumps({"format": 1, "yanks": [yank]})
    user.hub.add("acme/gelu", {"khub-advisories.json": advisories}, "main")
    assert user.khub("install", "acme/gelu").err == ""
    whole = [one for one in user.hub.seen("tree") if one.query.get("recursive") == "true"]
    assert [name_of(one) for one in whole] == [f"tree:{CPU}"]


def test_doctor_repairs_a_folders_kernel_from_that_folder(user):
    folder = write_files(user.khub.cwd / "gelu", release_files("gelu", [CPU]))
    user.install("./gelu")
    user.venv.add_torch("2.14.0")
    problems = user.khub.json("doctor", status=1)["problems"]
    assert [problem["fix"] for problem in problems] == [f"run `khub install {folder}`"]


def test_a_folder_or_a_url_that_was_given_as_a_name_gets_a_hint(user):
    write_files(user.khub.cwd / "gelu", release_files("gelu", [CPU]))
    assert "write `./gelu`" in user.refused("gelu")
    assert "write `./gelu/`" in user.refused("gelu/", status=2)
    assert "`--hub URL`" in user.refused(f"{user.hub.url}/kernels/acme/gelu", status=2)


def test_a_hubs_text_never_reaches_the_terminal_as_a_control_sequence(user):
    user.offer("acme/gelu", metadata={"license": "\x1b[2J\x9b0m"})
    for flags in ([], ["--json"]):
        out = user.khub("info", "acme/gelu", *flags).out
        assert "2J" in out
        assert "\x1b" not in out
        assert "\x9b" not in out
