"""`khub export --format cyclonedx`, and `licenses` under `[trust]`."""

import functools
import json
import re
import shutil

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from support.builds import release_files
from support.cli import DEAD_HUB, ROOT
from support.projects import CPU, CUDA_BUILD, EVERYWHERE, H100, MI300X, depends_on

EXPORT = ("export", "--format", "cyclonedx")


@functools.cache
def validator():
    return JsonStrictValidator(SchemaVersion.V1_6)


def bill(project, *options):
    text = project(*EXPORT, *options).out
    assert validator().validate_str(text) is None
    document = json.loads(text)
    references = {"project", *(one["bom-ref"] for one in document["components"])}
    assert {one["ref"] for one in document["dependencies"]} == references
    assert {ref for one in document["dependencies"] for ref in one["dependsOn"]} <= references
    return document


def properties_of(component):
    return {one["name"]: one["value"] for one in component["properties"]}


def test_each_kernel_and_dependency_is_described(project, author):
    key, public, signer = author.new_key("acme")
    project.release("acme/base", metadata={"license": "mit"})
    stated = {"source": "https://git.test/acme/gelu", "upstream": "git@git.test:lab/gelu.git"}
    author.build(["torch-cpu", "torch-cuda"], metadata={**stated, **depends_on("acme/base@1")})
    (author.cwd / "build.toml").unlink()
    commit = author.publish("--key", key, "--repo-id", "acme/gelu")["commit"]
    signers = f'signers = [{{ kernels = "acme/*", key = "{public}" }}]'
    project.write(f'[dependencies]\n"acme/gelu" = 1\n[trust]\n{signers}\n')

    document = bill(project)
    base, gelu = document["components"]
    assert gelu["purl"] == f"pkg:huggingface/acme/gelu@{commit}"
    builds = project.locked()["acme/gelu@1"]["builds"]
    assert [f"sha256-{one['content']}" for one in gelu["hashes"]] == [
        build["hash"] for build in builds.values()
    ]
    properties = properties_of(gelu)
    assert properties["khub:commit"] == commit
    assert properties["khub:build:torch-cuda:hash"] == builds["torch-cuda"]["hash"]
    assert properties["khub:build:torch-cuda:signer"] == signer
    assert properties["khub:upstream"] == stated["upstream"]
    assert [one["url"] for one in gelu["externalReferences"]] == [stated["source"]]
    assert gelu["licenses"] == [{"license": {"id": "Apache-2.0"}}]
    assert base["licenses"] == [{"license": {"id": "MIT"}}]
    assert properties_of(base)["khub:build:torch-universal:signer"] == "none"
    assert document["dependencies"] == [
        {"ref": "project", "dependsOn": ["acme/gelu@1"]},
        {"ref": "acme/base@1", "dependsOn": []},
        {"ref": "acme/gelu@1", "dependsOn": ["acme/base@1"]},
    ]
    assert project.json(*EXPORT)["bom"] == document
    assert project.stored() == []


def test_any_licence_and_source_give_a_valid_document(project):
    unknown = [{"license": {"name": "unknown"}}]
    odd = 'Ours, "all rights" \u202e\x1b[2J'
    cases = {
        "absent": ({"license": None}, unknown),
        "bare": (False, unknown),
        "choice": ({"license": "MIT OR Apache-2.0"}, [{"expression": "MIT OR Apache-2.0"}]),
        "odd": ({"license": odd, "source": "https://a.test/<b> %"}, [{"license": {"name": odd}}]),
        "unstated": ({"license": "NOASSERTION", "source": 7}, unknown),
    }
    for name, (metadata, _) in cases.items():
        project.release(f"acme/{name}", metadata=metadata)
    project.depend({f"acme/{name}": 1 for name in cases})
    found = {one["name"]: one["licenses"] for one in bill(project)["components"]}
    assert found == {name: licenses for name, (_, licenses) in cases.items()}


def test_every_licence_that_khub_names_by_id_is_in_the_schema(project):
    source = (ROOT / "core/format/license.cpp").read_text().partition("Strings ids = split(")[2]
    ids = "".join(re.findall(r'"(.*)"', source)).split()
    files = {}
    for at, license in enumerate(ids):
        files |= release_files("gelu", [f"torch-b{at}"], metadata={"license": license.upper()})
    project.hub.add("acme/gelu", files, branch="v1")
    project.depend({"acme/gelu": 1})
    (gelu,) = bill(project)["components"]
    assert len(ids) > 40 and [one["license"]["id"] for one in gelu["licenses"]] == sorted(ids)


def test_the_same_lock_gives_the_same_bytes(project, elsewhere, registries):
    project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1}, h100=H100)
    project("lock")
    project(*EXPORT, "-o", "bom.json", "--offline")
    first = project.read("bom.json")
    project.release("acme/gelu", EVERYWHERE, metadata={"license": "MIT"})

    shutil.copytree(project.cwd, elsewhere.cwd, dirs_exist_ok=True)
    assert "not in the cache" in elsewhere(*EXPORT, "--offline", status=4).err
    mirror = registries("--upstream", project.hub.url)
    assert elsewhere(*EXPORT, "--hub", mirror.url).out == first
    assert elsewhere(*EXPORT, "--hub", DEAD_HUB).out == first

    project("update")
    assert bill(project)["serialNumber"] != json.loads(first)["serialNumber"]


def test_metadata_that_is_not_the_locked_one_is_refused(project, elsewhere):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("lock")
    locked = project.locked()["acme/gelu@1"]["builds"]["torch-universal"]["metadata"]
    elsewhere.write(project.read())
    elsewhere.write(project.read("khub.lock").replace(locked, "0" * 64), "khub.lock")
    elsewhere(*EXPORT, "-o", "bom.json", status=5)
    assert "bom.json" not in elsewhere.files()


def test_a_target_narrows_it_and_a_projects_hub_is_named(project):
    project.release("acme/gelu", EVERYWHERE)
    project.release("acme/rope", EVERYWHERE)
    rope = f'{{ version = 1, targets = ["mi300x"], hub = "{project.hub.url}" }}'
    project.depend({"acme/gelu": 1, "acme/rope": rope}, h100=H100, mi300x=MI300X)
    gelu, rope = bill(project)["components"]
    assert len(gelu["hashes"]) == 3 and PackageURL.from_string(gelu["purl"]).qualifiers == {}
    assert PackageURL.from_string(rope["purl"]).qualifiers == {"repository_url": project.hub.url}

    (gelu,) = bill(project, "--target", "h100")["components"]
    assert len(gelu["hashes"]) == 1 and f"khub:build:{CUDA_BUILD}:hash" in properties_of(gelu)


def allowing(project, *licenses, dependency='"acme/gelu" = 1'):
    project.write(f"[dependencies]\n{dependency}\n[trust]\nlicenses = {json.dumps(licenses)}\n")


@pytest.mark.parametrize(
    "metadata, said, cure",
    [
        ({"license": "GPL-3.0-only"}, "has the licence `GPL-3.0-only`", "gpl-3.0-only"),
        ({"license": "MIT AND SSPL-1.0"}, "`MIT AND SSPL-1.0`", "SSPL-1.0"),
        ({"license": None}, "has an unknown licence", "unknown"),
        (False, "has an unknown licence", "NOASSERTION"),
    ],
)
def test_a_licence_outside_the_list_is_neither_locked_nor_installed(project, metadata, said, cure):
    project.release("acme/base", metadata=metadata)
    project.release("acme/gelu", metadata=depends_on("acme/base@1"))
    allowing(project, "Apache-2.0", "MIT")
    for command in (["lock"], ["sync", "--trust"], ["install", "acme/gelu", "--target", CPU]):
        refusal = project(*command, status=5).err
        assert said in refusal and "acme/base" in refusal
    assert list(project.files()) == ["khub.toml"]
    assert not any("acme--base" in str(folder) for folder in project.stored())
    allowing(project, "Apache-2.0", "MIT", cure)
    assert len(project.synced("--target", CPU)) == 2


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_a_new_list_holds_for_what_is_locked_and_linked(project, elsewhere, torch_venv, mode):
    project.release("acme/gelu")
    allowing(project, "Apache-2.0")
    project("sync", "--link-mode", mode)
    project("bundle", "create", "-o", "k.tar.zst")
    allowing(project, "MIT")
    for command in ("lock", "lock --check", "sync --frozen --offline", "run -- true", "verify"):
        assert "`Apache-2.0`" in project(*command.split(), status=5).err, command

    shutil.copytree(project.cwd, elsewhere.cwd, dirs_exist_ok=True)
    for command in ("lock", f"sync --locked --target {CPU}", "bundle import k.tar.zst"):
        assert "`Apache-2.0`" in elsewhere(*command.split(), status=5).err, command
    assert elsewhere.stored() == []
    assert bill(project)["components"][0]["licenses"] == [{"license": {"id": "Apache-2.0"}}]


def test_an_update_does_not_move_to_another_licence(project):
    locked = project.release("acme/gelu")
    allowing(project, "Apache-2.0")
    project("lock")
    project.release("acme/gelu", metadata={"license": "BUSL-1.1"})
    project("update", status=5)
    assert project.pins() == {"acme/gelu@1": locked}
    assert "BUSL-1.1" in project.json("outdated")["kernels"][0]["problem"]


def test_a_project_cannot_widen_the_users_list(project):
    project.release("acme/gelu")
    project.write_config("[trust]\nlicenses = []\n")
    allowing(project, "Apache-2.0")
    assert "config.toml" in project("lock", status=5).err


@pytest.mark.parametrize("line", ['licenses = "MIT"', 'licenses = [""]', 'licences = ["MIT"]'])
def test_a_list_that_cannot_be_enforced_is_refused(project, line):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("lock")
    project.write(f"{project.read()}[trust]\n{line}\n")
    for command in (["lock"], ["lock", "--check"], ["sync", "--target", CPU]):
        assert "khub.toml:" in project(*command, status=2).err
