"""`khub export --format oci`, read by umoci and skopeo."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from support.builds import MACHINE
from support.cli import DEAD_HUB, KHUB
from support.images import mounted_as_volume, unpack_with_umoci
from support.projects import CPU, CUDA_BUILD, EVERYWHERE, H100, MI300X, ROCM_BUILD, depends_on

EXPORT = ("export", "--format", "oci", "-o", "image")


def skopeo(*arguments):
    command = ["skopeo", "--insecure-policy", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def layers_of(layout):
    manifest = json.loads(skopeo("inspect", "--raw", f"oci:{layout}:latest"))
    return {one["annotations"]["khub.kernels"]: one["digest"] for one in manifest["layers"]}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def variants_in(root):
    return sorted(path.name for path in root.glob("kernels--*/snapshots/*/build/*"))


def test_a_real_kernel_loads_from_the_image_read_only_as_another_user(
    project, elsewhere, environments, hardware, torch_example, tmp_path
):
    project.hub.trusted.add("examples")
    project("publish", torch_example.folder, env={"HF_TOKEN": project.hub.token})
    project.depend({torch_example.repo: 1}, cpu=f"cpu,torch=2.13,machine={MACHINE}")
    project(*EXPORT)
    root = unpack_with_umoci(project.cwd / "image", tmp_path / "unpacked")

    venv = environments.real("kernels", "torch", "numpy")
    for name in ("khub.toml", "khub.lock"):
        elsewhere.write(project.read(name), name)
    elsewhere.env.update(hardware.none(), KHUB_PYTHON=venv.path, HF_ENDPOINT=DEAD_HUB)
    pod = mounted_as_volume(elsewhere, root)
    load = f"kernel = kernels.get_kernel({torch_example.repo!r}, version=1)"
    code = f"import kernels\n{load}\n{torch_example.check}"
    pod(venv.python, "-c", code, env={"HF_HUB_OFFLINE": 1})

    assert "warning" not in pod(KHUB, "sync", "--locked", "--offline").err
    pod(KHUB, "verify")
    pod(venv.python, "-c", f"import {torch_example.module} as kernel\n{torch_example.check}")


def test_the_digest_depends_on_the_lock_alone(project, elsewhere, registries):
    project.release("acme/base", files={"données/big.bin": b"\0" * 100_000})
    commit = project.release("acme/gelu", EVERYWHERE, metadata=depends_on("acme/base@1"))
    project.depend({"acme/gelu": 1}, h100=H100, mi300x=MI300X)
    result = project.json(*EXPORT)
    assert result["platforms"] == ["linux/amd64"] and len(result["kernels"]) == 3
    described = json.loads(skopeo("inspect", f"oci:{project.cwd / 'image'}"))
    assert described["Digest"] == result["digest"] and described["Architecture"] == "amd64"

    project.yank("acme/gelu", commit, CUDA_BUILD)
    for name in ("khub.toml", "khub.lock"):
        elsewhere.write(project.read(name), name)
    elsewhere.use_hub(registries("--upstream", project.hub.url).url)
    elsewhere("sync", "--all-variants", "--target", CPU)
    assert "yanked" in elsewhere.run("sh", "-c", f"umask 077; {KHUB} {' '.join(EXPORT)}").err
    assert contents(elsewhere.cwd / "image") == contents(project.cwd / "image")


def test_an_update_changes_only_that_kernels_layer(project, tmp_path):
    project.release("acme/gelu", EVERYWHERE)
    project.release("acme/rope", EVERYWHERE)
    project.depend({"acme/gelu": 1, "acme/rope": 1}, h100=H100, mi300x=MI300X)
    image = project.cwd / "image"
    project(*EXPORT)
    before = layers_of(image)
    project.release("acme/gelu", EVERYWHERE)
    project("update")
    project(*EXPORT)
    after = layers_of(image)
    assert list(after) == ["acme/gelu", "acme/rope"]
    assert after["acme/rope"] == before["acme/rope"] and after["acme/gelu"] != before["acme/gelu"]
    assert len(list(image.glob("blobs/sha256/*"))) == 4
    assert sorted(os.listdir(image)) == ["blobs", "index.json", "oci-layout"]

    for digest in after.values():
        with tarfile.open(image / "blobs" / digest.replace(":", "/")) as layer:
            for member in layer:
                assert member.mode & 0o004 and not member.linkname.startswith("/")
    skopeo("copy", f"oci:{image}", f"oci:{tmp_path / 'copy'}:latest")
    root = unpack_with_umoci(tmp_path / "copy", tmp_path / "both")
    assert variants_in(root) == [CUDA_BUILD] * 2 + [ROCM_BUILD] * 2
    project(*EXPORT, "--target", "h100")
    assert variants_in(unpack_with_umoci(image, tmp_path / "one")) == [CUDA_BUILD] * 2


def test_two_cpus_give_an_index(project, tmp_path):
    arm_build = CUDA_BUILD.replace("x86_64", "aarch64")
    project.release("acme/gelu", {CUDA_BUILD: ["9.0"], arm_build: ["9.0"]})
    project.depend({"acme/gelu": 1}, h100=H100, gh200="nvidia/gh200,torch=2.13,cuda=13.0")
    assert project.json(*EXPORT)["platforms"] == ["linux/amd64", "linux/arm64"]
    for architecture, build in (("amd64", CUDA_BUILD), ("arm64", arm_build)):
        single = tmp_path / architecture
        source = f"oci:{project.cwd / 'image'}:latest"
        skopeo("--override-arch", architecture, "copy", source, f"oci:{single}:latest")
        assert variants_in(unpack_with_umoci(single, tmp_path / f"{architecture}-root")) == [build]


def test_a_hub_that_only_the_project_names_is_found_in_the_image(project, elsewhere, tmp_path):
    project.release("acme/gelu")
    project.write(f'hub = "{project.hub.url}"\n[dependencies]\n"acme/gelu" = 1\n')
    digest = project.json(*EXPORT, "--target", CPU)["digest"]
    root = unpack_with_umoci(project.cwd / "image", tmp_path / "unpacked")
    assert variants_in(root) == ["torch-universal"]

    shutil.copytree(project.cwd, elsewhere.cwd, dirs_exist_ok=True)
    elsewhere.use_hub(DEAD_HUB)
    elsewhere("sync", "--locked", "--offline", "--target", CPU, "--cache", root)
    assert elsewhere.json(*EXPORT, "--target", CPU)["digest"] == digest


def test_a_project_without_kernels_gives_an_empty_image(project, tmp_path):
    project.depend({}, h100=H100)
    project(*EXPORT)
    assert os.listdir(unpack_with_umoci(project.cwd / "image", tmp_path / "unpacked")) == []


@pytest.mark.full
def test_many_kernels_share_layers(project, tmp_path):
    names = [f"acme/k{number}" for number in range(130)]
    for name in names:
        project.release(name)
    project.depend(dict.fromkeys(names, 1), h100=H100)
    project(*EXPORT)
    assert 50 < len(layers_of(project.cwd / "image")) <= 100
    assert len(variants_in(unpack_with_umoci(project.cwd / "image", tmp_path / "root"))) == 130


def test_a_failure_loses_nothing(project, tmp_path):
    project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1}, h100=H100)
    image = project.cwd / "image"
    project(*EXPORT)
    before = contents(image)
    project(*EXPORT, "--target", "nvidia/a100,torch=2.13,cuda=13.0", status=3)
    project.release("acme/gelu", EVERYWHERE, files={".wh.round.py": ""})
    project("update")
    assert ".wh.round.py" in project(*EXPORT, status=2).err
    assert contents(image) == before

    project("export", "--format", "oci", status=2)
    theirs = tmp_path / "theirs"
    skopeo("copy", f"oci:{image}", f"oci:{theirs}:other")
    for path in (theirs, project.cwd, project.cwd / "khub.toml"):
        assert "new or an empty folder" in project(*EXPORT[:-1], path, status=2).err
    assert layers_of(image) and skopeo("inspect", f"oci:{theirs}:other")
