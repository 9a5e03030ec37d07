"""`khub new`, and the way from there to a kernel that passes its own tests."""

import pytest
import yaml


@pytest.mark.parametrize("framework", ["torch", "tvm-ffi", "python"])
def test_a_new_kernel_is_valid_and_has_its_own_name_throughout(khub, framework):
    from kernels import _rust

    report = khub.json("new", "acme/my-op", "--framework", framework)
    folder = khub.cwd / "my-op"
    assert "tests/test_my_op.py" in report["files"]
    for path in report["files"]:
        assert "hello" not in path + (folder / path).read_text()
    assert 'repo-id = "acme/my-op"' in (folder / "build.toml").read_text()
    assert khub.json("check", folder, "--strict")["backends"] == ["cpu", "cuda"]
    # kernel-builder's Nix build takes no older edition.
    assert khub.json("check", folder)["edition"] == 6
    assert list(map(str, _rust.Build.open(folder).general.backends)) == ["cpu", "cuda"]
    workflow = yaml.safe_load((folder / ".github/workflows/kernel.yml").read_text())
    assert "khub build --release" in str(workflow["jobs"]["build"]["steps"])
    assert workflow["jobs"]["publish"]["steps"][-1]["run"] == "khub publish"


@pytest.mark.parametrize(
    "framework",
    [pytest.param("torch", marks=pytest.mark.full), "tvm-ffi", "python"],
)
def test_a_new_kernel_is_built_tested_published_and_installed_with_no_edit(
    khub, environments, plain_hub, framework
):
    packages = ["apache-tvm-ffi"] if framework == "tvm-ffi" else ["torch"]
    venv = environments.real(*packages, "numpy", "pytest")
    khub.use_hub(plain_hub.url, plain_hub.token).env.update(venv.variables)
    khub.env["KHUB_BACKEND"] = "cpu"
    khub("new", "acme/my-op", "--framework", framework)
    khub("build", "my-op")
    report = khub.json("test", "my-op")
    assert [one["status"] for one in [*report["operations"], report["tests"]]] == ["passed"] * 2
    khub("publish", "my-op")
    khub("install", "acme/my-op", "--trust")
    assert " passed" in khub.run(venv.python, "-m", "pytest", "-q", "my-op").out


def test_new_refuses_a_bad_name_and_a_folder_in_use(khub):
    assert "try `my-op`" in khub("new", "My_Op", status=2).err
    assert "import lambda" in khub("new", "lambda", status=2).err
    khub("new", "../up", status=2)
    (khub.cwd / "taken").mkdir()
    (khub.cwd / "taken" / "notes").write_text("mine")
    assert "already exists" in khub("new", "taken", status=2).err
    assert sorted(path.name for path in khub.cwd.rglob("*")) == ["notes", "taken"]


def test_a_kernel_without_an_owner_is_published_only_where_its_author_says(khub, plain_hub):
    khub.use_hub(plain_hub.url, plain_hub.token)
    files = khub.json("new", "my-op", "--framework", "python")["files"]
    assert not [path for path in files if "local/" in (khub.cwd / "my-op" / path).read_text()]
    khub("build", "my-op")
    assert "--repo-id OWNER/NAME" in khub("publish", "my-op", status=2).err
    assert "--repo-id OWNER/my-op" in khub("publish", "my-op", "--repo-id", "my-op", status=2).err
    assert not plain_hub.requests
    said = khub("publish", "my-op", "--repo-id", "local/my-op", "--dry-run").err
    assert "also the id that an install from a folder gets" in said

    manifest = khub.cwd / "my-op" / "build.toml"
    text = manifest.read_text().replace("# [general", "[general").replace("# repo-id", "repo-id")
    manifest.write_text(text.replace("OWNER", "acme"))
    assert khub.json("publish", "my-op")["kernel"] == "acme/my-op"
