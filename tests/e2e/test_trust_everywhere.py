"""The policy holds for the name that was asked for, wherever the bytes come from."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.cli import Khub
from support.ffi import LIBKHUB, RUNTIME, kernel_files
from support.plain_hub import PlainHub
from support.projects import depends_on

OPEN = """
import ctypes, sys
print(ctypes.CDLL(sys.argv[1]).khub_kernel_open(sys.argv[2].encode(), None,
                                                ctypes.byref(ctypes.c_void_p())) == 0)
"""


def requiring(key, kernels="acme/*"):
    return f'[trust]\nsigners = [{{ kernels = "{kernels}", key = "{key}", required = true }}]\n'


def imports(user, module="gelu"):
    return user.venv.try_run(f"import {module}").returncode == 0


@pytest.fixture
def stranger(user):
    """Runs khub in a project that allows the publisher `stranger`, with the user's cache."""
    user.offer("stranger/gelu", trusted=False)
    folder = user.khub.home / "other"
    folder.mkdir()
    (folder / "khub.toml").write_text('[trust]\npublishers = ["stranger"]\n')
    return lambda *arguments, **options: user.khub(*arguments, cwd=folder, **options)


@pytest.mark.parametrize("rule", ["signer", "denial"])
@pytest.mark.parametrize("way", ["lock", "redirect", "bundle"])
def test_another_repository_does_not_escape_the_rules_for_a_name(user, author, way, rule):
    khub = user.khub
    user.offer("other/gelu")
    khub("add", "other/gelu", "--no-sync")
    for name in ["khub.toml", "khub.lock"]:
        path = khub.cwd / name
        path.write_text(path.read_text().replace('"other/gelu" =', '"acme/gelu" ='))
    khub("bundle", "create", "--locked", "-o", "all.tar.zst")
    moved = 'kind = "redirect"\ndestination = "other/gelu"\n'
    user.hub.add("acme/gelu", {"kernel-status.toml": moved}, "main")
    command = {
        "lock": ["sync", "--locked"],
        "redirect": ["install", "acme/gelu"],
        "bundle": ["bundle", "import", "all.tar.zst"],
    }[way]

    denial = '[trust]\ndeny = [{ kernels = "acme/gelu" }]\n'
    khub.write_config(denial if rule == "denial" else requiring(author.new_key("ours")[1]))
    khub(*command, status=5)
    assert not imports(user)

    khub.write_config("")
    khub(*command)


def test_a_key_counts_by_its_content_and_not_its_time(user, author):
    private, public, _ = author.new_key("ours")
    author.build().publish("--key", private)
    user.hub.trusted.add("acme")
    user.khub.write_config(requiring(public))
    user.khub("add", "acme/gelu", "--link-mode", "copy")
    shutil.rmtree(user.khub.cache)

    os.utime(public, (0, 0))
    user.khub("sync", "--locked", "--offline")

    Path(public).write_bytes(Path(author.new_key("next")[1]).read_bytes())
    os.utime(public, (0, 0))
    user.khub("sync", "--locked", "--offline", status=5)


@pytest.mark.parametrize("mode", [["--link-mode", "cache"], ["--link-mode", "copy"], ["--no-link"]])
def test_verify_covers_dependencies_and_applies_the_policy(user, mode):
    base = user.offer("acme/base", files={"extra.py": "x = 1"})
    user.offer("acme/gelu", metadata=depends_on("acme/base@1"))
    user.install("acme/gelu", *mode)
    user.khub("verify", "acme/gelu")

    user.khub.write_config(f'[trust]\ndeny = ["{base}"]\n')
    assert "its dependency `acme/base@1`" in user.khub("verify", "acme/gelu", status=5).err

    user.khub.write_config("")
    [file] = (user.venv.links / "gelu" if "copy" in mode else user.khub.cache).rglob("extra.py")
    file.resolve().chmod(0o644)
    file.write_text("x = 2")
    assert "`extra.py`" in user.khub("verify", "acme/gelu", status=5).err


def test_verify_covers_the_link_itself(user):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    with (user.venv.links / "gelu" / "__init__.py").open("a") as file:
        file.write("print('more')\n")
    assert "__init__.py" in user.khub("verify", status=5).err


@pytest.mark.parametrize("link", [[], ["--no-link"]])
def test_what_one_project_allowed_stays_refused_elsewhere(user, stranger, link):
    stranger("add", "stranger/gelu", *link)
    for command in ["install", "why"]:
        for reach in [[], ["--offline"]]:
            said = user.khub(command, "stranger/gelu", *reach, status=5).err
            assert "not a trusted publisher" in said
    user.khub("install", "stranger/gelu", "--offline", "--trust")
    assert user.install("stranger/gelu")["changed"] is False
    user.khub("uninstall", "stranger/gelu")

    user.hub.trusted.add("stranger")
    user.khub("install", "stranger/gelu")
    user.khub("install", "stranger/gelu", "--offline")


def test_a_bundle_says_which_publishers_no_hub_vouched_for(user, stranger, tmp_path):
    user.offer("acme/base")
    stranger("add", "stranger/gelu", "acme/base", "--no-link")
    stranger("bundle", "create", "-o", tmp_path / "all.tar.zst")
    far = Khub(tmp_path / "far")
    far.env |= user.venv.variables

    far("bundle", "import", tmp_path / "all.tar.zst")

    far("install", "acme/base", "--offline")
    far("install", "stranger/gelu", "--offline", status=5)


def test_other_bytes_in_the_cache_do_not_pass_for_the_hubs(user):
    commit = user.offer("acme/gelu", metadata={"digest": None, "id": "_gelu"})
    with PlainHub() as other:
        [path] = [path for path in user.hub.repo("acme/gelu").files("v1") if path.endswith(".py")]
        other.add("acme/gelu", {**user.hub.repo("acme/gelu").files("v1"), path: "WRONG = 1"})
        repo = other.repo("acme/gelu")
        repo.commits[commit] = repo.find("v1")
        repo.commits[commit].id = repo.branches["v1"] = commit
        user.install("acme/gelu", "--hub", other.url)

    said = user.khub("install", "acme/gelu", "--upgrade", status=5).err
    assert "the hash of the files" in said


def test_libkhub_follows_the_policy(khub, plain_hub, author):
    khub.use_hub(plain_hub.url).env |= {"KHUB_TARGET": "cpu,tvm_ffi=0.1", "KHUB_TVM_FFI": RUNTIME}
    plain_hub.add("acme/probe", kernel_files())
    plain_hub.add("stranger/probe", kernel_files(), trusted=False)

    def opens(spec):
        return khub.run(sys.executable, "-c", OPEN, LIBKHUB, spec).out.strip() == "True"

    khub("install", "acme/probe", "--no-link")
    assert opens("acme/probe")
    khub.write_config(requiring(author.new_key("ours")[1]))
    assert not opens("acme/probe")

    (khub.home / "other").mkdir()
    khub("add", "stranger/probe", "--trust", "--no-link", cwd=khub.home / "other")
    assert not opens("stranger/probe")
    khub("install", "stranger/probe", "--trust", "--no-link")
    assert opens("stranger/probe")
