"""`khub install` and the commands around it, against the plain hub."""

import shutil
import zipfile
from pathlib import Path

import pytest

from support.builds import build_files, release_files, write_files
from support.cli import DEAD_HUB
from support.user import CPU


def depends_on(*repos, version=1):
    return {"kernel-depends": [{"repo-id": repo, "version": version} for repo in repos]}


def redirect(destination):
    return {"kernel-status.toml": f'kind = "redirect"\ndestination = "{destination}"\n'}


def stamps(*folders):
    paths = [path for folder in folders for path in [folder, *folder.rglob("*")]]
    return {path: path.lstat().st_mtime_ns for path in paths}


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
    user.offer("acme/gelu", metadata=depends_on("acme/base"))
    user.install("acme/gelu", *flags)
    user.offer("acme/gelu", version=2)
    user.hub.requests.clear()
    before = stamps(user.khub.home, user.venv.site)

    assert user.install("acme/gelu", *flags)["changed"] is False
    assert user.hub.requests == []
    assert stamps(user.khub.home, user.venv.site) == before
    assert user.install("acme/gelu", "--upgrade", *flags)["version"] == 2


def test_bytes_flow_after_five_round_trips_however_many_files(user):
    user.hub.page_size = 50
    user.offer("acme/gelu", files={f"part{n}.py": f"n = {n}" for n in range(300)})
    user.hub.server.delay = 0.25
    user.install("acme/gelu")
    first_bytes = min(r.arrived for r in user.hub.seen("content") if r.file.endswith(".py"))
    # Each round trip is a request that could start only after an earlier one was answered.
    before = sorted(
        (r for r in user.hub.requests if r.arrived < first_bytes), key=lambda r: r.arrived
    )
    assert len([r for r in before if r.route == "refs"]) == 1
    assert len([r for r in before if r.route == "tree"]) < len(user.hub.seen("tree"))
    assert {r.route for r in before} <= {"refs", "overview", "tree", "resolve", "resolve-cache"}
    assert not [r for r in user.hub.requests if r.method == "HEAD"]


def test_offline_the_cache_serves_a_new_environment(user, environments):
    user.offer("acme/gelu")
    assert "offline" in user.refused("acme/gelu", "--offline", status=4)
    user.install("acme/gelu")
    other = environments.with_torch()
    user.install("acme/gelu", "--python", other.path, env={"HF_HUB_OFFLINE": "1"})
    assert other.run("import gelu; print(gelu.VERSION)") == "1"


def test_a_copy_outlives_the_cache(user):
    user.offer("acme/gelu")
    user.install("acme/gelu", "--link-mode", "copy")
    shutil.rmtree(user.khub.cache)
    assert user.install("acme/gelu", "--hub", DEAD_HUB)["changed"] is False
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "1"
    user.khub("verify")
    next((user.venv.site / "gelu").glob(f"**/{CPU}/__init__.py")).write_text("x = 1")
    assert "__init__.py" in user.khub("verify", status=5).err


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
    user.offer("acme/top", metadata=depends_on("acme/mid"))
    user.offer("acme/mid", metadata=depends_on("acme/low"))
    user.offer("acme/low", metadata=depends_on("acme/top"))
    user.offer("acme/other", metadata=depends_on("acme/shared"))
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
    user.offer("acme/top", metadata=depends_on("acme/base"))
    assert len(user.khub.json("install", "acme/top", "acme/base@2")["kernels"]) == 3
    assert user.venv.run("import base; print(base.VERSION)") == "2"


def test_a_dependency_must_pass_trust_and_nothing_is_linked_without_it(user):
    user.offer("stranger/base", trusted=False)
    user.offer("acme/top", metadata=depends_on("stranger/base"))
    assert "needed by `acme/top@1`" in user.khub("install", "acme/top", status=5).err
    assert user.khub.json("list")["kernels"] == []


def test_a_redirect_is_followed_and_remembered(user):
    user.offer("acme/new")
    user.hub.add("acme/old", redirect("acme/new"), "main")
    result = user.khub("install", "acme/old")
    assert "`acme/old` has moved to `acme/new`" in result.err
    assert user.install("acme/old", "--hub", DEAD_HUB)["kernel"] == "acme/new"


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


def test_with_deps_runs_the_real_installer(user, tmp_path):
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
    user.install("acme/gelu", "--with-deps", env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path})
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


def test_a_hubs_text_never_reaches_the_terminal_as_a_control_sequence(user):
    user.offer("acme/gelu", metadata={"license": "\x1b[2J\x9b0m"})
    for flags in ([], ["--json"]):
        out = user.khub("info", "acme/gelu", *flags).out
        assert "2J" in out
        assert "\x1b" not in out
        assert "\x9b" not in out
