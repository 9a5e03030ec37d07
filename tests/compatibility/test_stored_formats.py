"""What one user and one registry stored with khub 0.1 still opens whole, and the next version of
each format is refused. docs/compatibility.md lists the formats."""

import json
import os
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import tomllib

from support.builds import release_files, write_files
from support.caches import without_privileges
from support.cli import BUILD, DEAD_HUB, KHUB, ROOT, Khub

GOLDEN = ROOT / "tests/golden/site-1"
LOCK = tomllib.loads((GOLDEN / "project/khub.lock").read_text())
GELU, UTIL = LOCK["kernel"]
SIGNER = GELU["builds"]["torch-cpu"]["signer"]
TOKENS = json.loads((GOLDEN / "tokens.json").read_text())
SYNCED = [("acme/gelu", "torch-cpu"), ("acme/util", "torch-universal")]
LONG_AGO = 1_000_000_000
RECORDS = "cache/kernels--acme--gelu/khub"


class Site(Khub):
    """The golden user, in a new home. Each part is there only once it is restored."""

    def __init__(self, folder, environments):
        super().__init__(folder)
        self.venv = environments.with_torch()
        self.env.update(self.venv.variables)
        self.hub_url = DEAD_HUB
        self.cwd = self.restore("project")

    def relocate(self, text):
        places = {
            "https://kernels.example.com": self.hub_url,
            "/home/user/venv/site-packages": str(self.venv.site),
            "/home/user": str(self.home),
        }
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    def restore(self, part):
        def copy(source, destination):
            shutil.copy(source, destination)
            if source.endswith((".json", ".toml")):
                with open(source) as old, open(destination, "w") as new:
                    new.write(self.relocate(old.read()))
            # A fresh record might be that of a khub which still runs on another machine.
            os.utime(destination, (LONG_AGO, LONG_AGO))

        place = {"config": self.home / ".config/khub", "site-packages": self.venv.site}
        folder = place.get(part, self.home / part)
        return shutil.copytree(
            GOLDEN / part, folder, symlinks=True, copy_function=copy, dirs_exist_ok=True
        )

    def restore_links(self):
        """The old records, with the loaders and the metadata that were written beside them."""
        self.restore("cache")
        with tarfile.open(GOLDEN / "loaders.tar.xz") as archive:
            archive.extractall(self.venv.site, filter="data")
        self.restore("site-packages")

    def synced(self, *options):
        kernels = self.json("sync", "--locked", *options)["kernels"]
        return [(kernel["kernel"], kernel["variant"]) for kernel in kernels]

    def yanks(self, *options):
        return self("audit", *options, status=7).out

    def run_plan(self):
        """The variables under which the Python module finds its kernels in the old plan."""
        plan = self.relocate((GOLDEN / "run-plan.json").read_text())
        return {"KHUB_RUN_PLAN": plan, "PYTHONPATH": BUILD / "lib/khub/python"}


@pytest.fixture
def site(tmp_path, environments):
    return Site(tmp_path, environments)


@pytest.fixture
def old_registry(registries, site):
    """A mirror, whose upstream is gone, with a namespace of its own."""
    registry = registries.make("--upstream", DEAD_HUB)
    with tarfile.open(GOLDEN / "registry.tar.xz") as archive:
        archive.extractall(site.home, filter="data")
    (site.home / "registry").rename(registry.folder)
    site.hub_url = registry.start().url
    return registry


def next_version(text):
    """Raises the first `format` or `version` of a JSON or TOML text from 1 to 2."""
    changed, count = re.subn(r'((?:format|version)"? ?[:=] ?)1\b', r"\g<1>2", text, count=1)
    assert count == 1
    return changed


def test_the_lock_installs_from_the_registry_that_it_was_made_with(site, old_registry):
    site.use_hub(old_registry.url)
    assert site.synced() == SYNCED
    assert site.venv.run("import fast_gelu, util; print(fast_gelu.NAME, util.NAME)") == "gelu util"
    assert site.json("verify", "gelu")["kernels"][0]["signer"] == SIGNER
    assert re.search("torch-cuda.*wrong results.*last good", site.yanks(), re.DOTALL)

    (site.cwd / "khub.lock").unlink()
    site("yank", "gelu@1", "--undo", env={"HF_TOKEN": old_registry.token})
    site("lock")
    assert tomllib.loads((site.cwd / "khub.lock").read_text()) == LOCK


def test_the_registry_keeps_its_history_access_index_and_mirror(old_registry):
    api, get = "/api/kernels/acme/gelu", old_registry.get
    assert "0 problems" in old_registry.admin("fsck")
    refs = get(f"{api}/refs").json
    assert [(tag["name"], tag["targetCommit"]) for tag in refs["tags"]] == [
        ("stable", GELU["commit"])
    ]
    earlier = get(f"{api}/commits/v1").json[1]["id"]
    source = "/kernels/acme/gelu/resolve/{}/build/torch-cpu/__init__.py"
    assert "at first" in get(source.format(earlier)).text
    old_registry.post(f"{api}/discussions/1/merge")
    assert "proposed" in get(source.format("v1")).text

    private = "/kernels/acme/secret/resolve/v1/build/torch-cpu/weights.bin"
    assert get(private, token=TOKENS["reader"]).body == b"\0weights"
    get(private, token=TOKENS["revoked"], status=401)
    assert "token.revoke" in old_registry.admin("audit")
    assert "acme/gelu" in get("/?backend=cuda").text
    assert "acme/gelu" not in get("/?backend=rocm").text
    mirrored = "/kernels/kernels-community/relu/resolve/v1/build/torch-cpu/__init__.py"
    assert get(mirrored).text == 'NAME = "relu"\n'


def test_the_schema_of_today_has_a_golden_registry(registry, tmp_path):
    def schema(database):
        with closing(sqlite3.connect(database)) as sql:
            return sql.execute("SELECT MAX(number) FROM migrations").fetchone()

    golden = []
    for path in GOLDEN.parent.glob("site-*/registry.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path / path.parent.name, filter="data")
        golden.append(schema(tmp_path / path.parent.name / "registry/registry.db"))
    assert schema(registry.folder / "registry.db") in golden


def test_the_config_and_the_credentials_apply(site, old_registry):
    site.restore("config")
    site.env["HF_HUB_CACHE"] = site.home / "overridden"
    assert site.json("auth", "whoami")["user"] == "admin"
    assert Path(site("cache", "dir").out.strip()).resolve() == site.home.resolve() / "cache"
    assert site.json("why", "helpers")["commit"] == UTIL["commit"]
    assert "not reviewed" in site("install", "acme/secret", status=5).err


def test_the_bundle_imports_with_its_lock_signatures_and_yanks(site):
    (site.cwd / "khub.lock").unlink()
    assert len(site.json("bundle", "import", "kernels.tar.zst")["kernels"]) == 3
    assert tomllib.loads((site.cwd / "khub.lock").read_text()) == LOCK
    assert site.synced("--offline") == SYNCED
    assert "wrong results" in site.yanks("--offline")


def test_the_cache_serves_offline_and_gc_follows_its_uses_and_claims(site):
    site.restore("cache")
    locked = {**GELU["builds"], **UTIL["builds"]}
    sizes = {build["variant"]: build["size"] for build in site.json("cache", "list")["builds"]}
    assert sizes == {variant: build["size"] for variant, build in locked.items()}
    site("cache", "verify")
    assert "wrong results" in site.yanks("--offline")

    site("cache", "gc", "--forget-other-hosts")
    assert site.synced("--offline", "--no-link") == SYNCED
    shutil.rmtree(site.cache)
    site.restore("cache")
    (site.cwd / "khub.lock").unlink()
    site("cache", "gc", "--forget-other-hosts")
    assert not list(site.cache.glob("*/blobs/*"))


def test_links_and_an_alias_import_and_go_with_their_project(site):
    site.restore_links()
    code = "import fast_gelu, khub; print(fast_gelu.__version__, khub.load('gelu').NAME)"
    assert site.venv.run(code, {"PYTHONPATH": BUILD / "lib/khub/python"}) == "2.0 gelu"
    linked = [kernel for kernel in site.json("list")["kernels"] if kernel["module"]]
    listed = [(kernel["module"], kernel["commit"], kernel["direct"]) for kernel in linked]
    assert listed == [("gelu", GELU["commit"], True), ("util", UTIL["commit"], False)]
    assert "its loader cannot be verified" in site("verify").err
    site("remove", "gelu", "--offline")
    assert {path.name.partition("-")[0] for path in site.venv.site.iterdir()} == {"torch"}


def test_old_links_move_to_where_uv_leaves_them(site):
    site.restore_links()
    site("sync", "--check", "--offline", status=6)
    site("sync", "--locked", "--offline")
    assert {path.name.partition("-")[0] for path in site.venv.site.iterdir()} == {
        "khub.pth",
        "torch",
    }
    assert site.venv.run("import fast_gelu, util; print(fast_gelu.NAME, util.NAME)") == "gelu util"
    site("sync", "--check", "--offline")


def test_old_links_that_no_command_asks_for_move_whole_and_keep_their_builds(site):
    site.restore_links()
    (site.cwd / "khub.lock").unlink()
    write_files(site.home / "relu", release_files("relu", ["torch-cpu"]))
    site("install", site.home / "relu", cwd=site.home)
    assert not list(site.venv.site.glob("*gelu*"))
    site("cache", "gc", "--forget-other-hosts")
    code = (
        "import fast_gelu, importlib.metadata as m; print(m.version('fast-gelu'), fast_gelu.NAME)"
    )
    assert site.venv.run(code) == "2.0 gelu"


def test_old_links_stay_in_an_environment_that_cannot_be_written(site):
    site.restore_links()
    site.run("chmod", "-R", "a-w", site.venv.path)
    command = [KHUB, "run", "--locked", "--offline", "python", "-c", "import fast_gelu"]
    site.run(*without_privileges(*command))


def test_the_python_module_follows_an_old_run_plan(site):
    site.restore("cache")
    assert site.venv.run("import khub; print(khub.load('gelu').NAME)", site.run_plan()) == "gelu"


@pytest.mark.parametrize("key", ["acme", "locked"])
def test_keys_sign_and_the_package_table_goes_into_the_metadata(site, key):
    kernel = site.restore("kernel")
    files = {"__init__.py": "def scale(x, by):\n    x *= by\n"}
    write_files(kernel, release_files("gelu", ["torch-cpu"], files=files))
    site("sign", kernel, "--key", f"keys/{key}.key", env={"KHUB_KEY_PASSWORD": "golden"})
    metadata = kernel / "build/torch-cpu/metadata.json"
    site("verify", "--file", metadata, "--key", f"keys/{key}.pub")
    package = tomllib.loads((kernel / "khub.toml").read_text())["package"]
    assert json.loads(metadata.read_text())["khub"] == package


def test_the_catalog_and_a_probed_machine_are_read(site):
    assert site.json("target", "show", "lab/node")["driver"] == "12.8"
    names = site("catalog", "list").out
    assert all(name in names for name in ("acme-dsl", "acme_swish", "acme_scale", "acme_tanh"))
    node = GOLDEN / "node.json"
    card = json.loads(node.read_text())["targets"][0]
    shown = site.json("target", "show", f"@{node}")["targets"][0]
    assert {key: shown[key] for key in card} == card


@pytest.mark.parametrize(
    ("pattern", "command", "status"),
    [
        ("project/khub.toml", "sync", 2),
        ("project/khub.lock", "sync", 2),
        ("project/catalog.json", "catalog list", 2),
        ("kernel/khub.toml", "check ../kernel", 2),
        (".config/khub/config.toml", "list", 2),
        (".config/khub/credentials.json", "auth logout", 2),
        (f"{RECORDS}/receipts/*cpu.json", "sync --offline", 1),
        (f"{RECORDS}/claims/*cpu*", "cache gc", 1),
        (f"{RECORDS}/uses/*cuda*", "cache gc", 1),
        (f"{RECORDS}/side/khub-advisories.json", "audit --offline", 2),
    ],
)
def test_a_newer_file_is_refused_and_left_alone(site, pattern, command, status):
    for part in ("cache", "config", "kernel"):
        site.restore(part)
    (file,) = site.home.glob(pattern)
    newer = next_version(file.read_text())
    file.write_text(newer)
    error = site.json(*command.split(), "--cache", site.cache, status=status)["error"]
    assert file.name in error["message"] and "upgrade" in error["hint"]
    assert file.read_text() == newer


def test_a_newer_project_in_pyproject_is_refused_before_its_unknown_keys(khub):
    write_files(khub.cwd, {"pyproject.toml": "[tool.khub]\nformat = 2\ngroups = []\n"})
    assert "newer khub" in khub("sync", status=2).err


def test_a_newer_bundle_is_refused(site):
    site.run("tar", "-xf", "kernels.tar.zst", "-C", site.home)
    index = site.home / "bundle.json"
    index.write_text(next_version(index.read_text()))
    site.run("tar", "--zstd", "-cf", "newer.tar.zst", "-C", site.home, "bundle.json")
    assert "newer khub" in site("bundle", "import", "newer.tar.zst", status=1).err


def test_newer_links_aliases_and_plans_are_refused(site):
    site.restore_links()
    plan = site.run_plan()
    plan["KHUB_RUN_PLAN"] = next_version(plan["KHUB_RUN_PLAN"])
    assert "newer khub" in site.venv.try_run("import khub; khub.load('gelu')", plan).stderr
    for module, name in (("fast_gelu", "khub-alias.json"), ("gelu", "khub-link.json")):
        record = site.venv.site / module / name
        record.write_text(next_version(record.read_text()))
        assert f"{name}` was written by a newer" in site.venv.try_run(f"import {module}").stderr
    assert "newer khub" in site("sync", "--offline", status=2).err


def test_a_build_for_a_newer_khub_is_passed_over_with_the_reason(user):
    user.offer("acme/gelu", ["torch-cpu"], metadata={"khub": {"format": 2}})
    assert "newer khub" in user.refused("acme/gelu", status=5)
    user.offer("acme/gelu", ["torch-universal"], metadata={"khub": {"format": 1}})
    assert user.install("acme/gelu")["variant"] == "torch-universal"
