"""`lock`, `update` and `status`."""

import pytest

from support.projects import (
    CPU,
    CPU_BUILD,
    CUDA_BUILD,
    EVERYWHERE,
    H100,
    MI300X,
    ROCM_BUILD,
    depends_on,
)

NEXT_CUDA_BUILD = CUDA_BUILD.replace("213", "214")


def test_a_lock_holds_every_variant_and_all_that_they_depend_on(project):
    project.release("acme/util", version=1, metadata=depends_on("acme/gelu@1"))
    project.release("acme/util", version=2)
    project.release("acme/gelu", EVERYWHERE, metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1, "acme/util": 2})

    project("lock")

    assert list(project.pins()) == ["acme/gelu@1", "acme/util@1", "acme/util@2"]
    builds = project.locked()["acme/gelu@1"]["builds"]
    assert {variant: build.get("archs") for variant, build in builds.items()} == EVERYWHERE
    assert builds[CPU_BUILD]["kernels"] == ["acme/util@1"]
    assert all(path.endswith("metadata.json") for path in project.hub.downloads())


def test_the_lock_is_the_same_however_and_wherever_the_project_was_saved(
    project, elsewhere, environments
):
    project.release("acme/gelu", EVERYWHERE)
    project.release("kernels-community/relu", EVERYWHERE)
    project.release("Lab/Norm", EVERYWHERE)
    limited = '{ version = 1, targets = ["h100"] }'
    project.depend({"acme/gelu": limited, "relu": 1, "Lab/Norm": 1}, h100=H100)
    elsewhere.write(
        f'\ufeff[targets]\r\n\tH100\t= "{H100}"\r\n[dependencies]\r\nReLU = "1"\r\n'
        '"lab/norm" = 1\r\n"ACME/Gelu" = { targets = "h100", version = "==1" }'
    )
    project("lock")
    elsewhere("lock", "--python", environments.with_torch("2.9.0").path)
    assert elsewhere.read("khub.lock") == project.read("khub.lock")

    elsewhere.write(project.read("khub.lock").replace("\n", "\r\n"), "khub.lock")
    before = elsewhere.files()
    assert elsewhere.synced("--locked", "--target", "H100") == project.synced("--target", "h100")
    elsewhere("lock")
    assert elsewhere.files() == before


def test_lock_keeps_pins_and_update_moves_only_what_is_named(project):
    util = project.release("acme/util")
    gelu = project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    norm = project.release("acme/norm")
    project.depend({"acme/gelu": 1, "acme/norm": 1})
    project("lock")
    new_util = project.release("acme/util")
    new_gelu = project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    new_norm = project.release("acme/norm", version=2)
    project.depend({"acme/gelu": 1, "acme/norm": '">=1"'})
    project.hub.requests.clear()

    project("lock")
    assert project.hub.requests == []
    assert "Updated acme/norm v1" in project("update", "--dry-run").out
    assert project.pins() == {"acme/gelu@1": gelu, "acme/norm@1": norm, "acme/util@1": util}

    printed = project("update", "acme/gelu").out
    assert printed == f"Updated acme/gelu v1 ({gelu[:10]}) -> v1 ({new_gelu[:10]})\n"
    assert project.pins() == {"acme/gelu@1": new_gelu, "acme/norm@1": norm, "acme/util@1": util}

    (change,) = project.json("update", "acme/util")["changes"]
    assert (change["old"]["commit"], change["new"]["commit"]) == (util, new_util)
    project("update")
    assert project.pins()["acme/norm@2"] == new_norm
    assert "did you mean `acme/norm`" in project("update", "acme/nrom", status=2).err


def test_the_version_must_fit_every_target(project):
    project.release("acme/gelu", EVERYWHERE, version=1)
    project.release("acme/gelu", {CUDA_BUILD: ["9.0"]}, version=2)
    project.depend({"acme/gelu": '">=1"'}, h100=H100, mi300x=MI300X)
    assert "`acme/gelu@2` has no build for mi300x" in project("lock").err
    assert list(project.pins()) == ["acme/gelu@1"]

    cuda_only = '{ version = ">=1", when = { type = "Kind", value = "cuda" } }'
    project.depend({"acme/gelu": cuda_only}, h100=H100, mi300x=MI300X)
    project("update")
    assert list(project.pins()) == ["acme/gelu@2"]

    project.depend({"acme/gelu": '">=1"'}, h100=H100, b200="nvidia/b200,torch=2.13,cuda=13.0")
    refusal = project("lock", status=3).err
    assert "`acme/gelu@2` has no build for b200" in refusal
    assert "`acme/gelu@1` has no build for b200" in refusal
    assert "no build for h100" not in refusal


def test_a_lower_version_is_not_taken_on_a_guess(project):
    project.release("acme/gelu", [CUDA_BUILD], version=1)
    project.release("acme/gelu", {CUDA_BUILD: ["8.0"]}, version=2)
    project.depend({"acme/gelu": '">=1"'}, h100=H100)
    assert "unproven for h100" in project("lock", status=3).err


def test_a_kernels_dependencies_must_fit_too(project):
    project.release("acme/util", {CUDA_BUILD: ["9.0"]})
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1}, mi300x=MI300X)
    assert "its dependency `acme/util@1`" in project("lock", status=3).err


def test_a_new_target_moves_only_the_pins_that_do_not_fit_it(project):
    project.release("acme/util", {CUDA_BUILD: ["9.0"]})
    gelu = project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1}, h100=H100)
    project("lock")
    util = project.release("acme/util", EVERYWHERE)
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))

    assert "Updated acme/util" in project("target", "add", "mi300x", MI300X).out
    assert project.pins() == {"acme/gelu@1": gelu, "acme/util@1": util}


def test_redirects_are_pinned_and_followed_offline(project):
    commit = project.release("acme/new")
    redirect = 'kind = "redirect"\ndestination = "acme/new"\n'
    project.hub.add("acme/old", {"kernel-status.toml": redirect}, branch="main")
    project.release("acme/gelu", metadata=depends_on("acme/old@1"))
    project.depend({"acme/gelu": 1, "acme/old": 1})
    installed = project.synced("--target", CPU)
    assert [kernel for kernel, _ in installed] == ["acme/gelu", "acme/new"]
    assert project.pins()["acme/new@1"] == commit

    project("lock", "--offline")
    assert project.synced("--target", CPU, "--offline", "--locked") == installed


def test_two_names_for_one_kernel_may_not_disagree(project):
    project.release("kernels-community/relu", version=1)
    project.release("kernels-community/relu", version=2)
    project.depend({"relu": 1, "kernels-community/relu": 2})
    assert "are one kernel" in project("lock", status=2).err


def test_locking_asks_for_everything_at_once(project):
    names = [f"acme/k{number}" for number in range(4)]
    for name in names:
        project.release(name)
    project.depend(dict.fromkeys(names, 1))
    project.hub.server.delay = 0.3
    project("lock")
    routes = [request.route for request in project.hub.requests]
    assert routes[: routes.index("tree")].count("refs") > 1


def test_a_new_pin_skips_a_yanked_build_and_a_kept_pin_warns(project, elsewhere):
    commit = project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1})
    project("lock")
    project.yank("acme/gelu", commit, CUDA_BUILD)

    project("lock")
    assert "wrong results" in project("sync", "--target", H100).err
    assert "wrong results" in project("update").err
    assert sorted(project.locked()["acme/gelu@1"]["builds"]) == [CPU_BUILD, ROCM_BUILD]

    elsewhere.depend({"acme/gelu": 1}, h100=H100)
    assert "wrong results" in elsewhere("lock", status=3).err


@pytest.mark.parametrize("second_key", ["other", None])
def test_a_change_of_signer_must_be_accepted(project, author, second_key):
    keys = {name: author.new_key(name) for name in ("first", "other")}
    rules = ", ".join(f'{{ kernels = "acme/*", key = "{key[1]}" }}' for key in keys.values())
    project.write(f'[dependencies]\n"acme/gelu" = 1\n[trust]\nsigners = [{rules}]\n')

    def publish(key, text):
        author.build(files={"round.py": text}).publish(*(["--key", keys[key][0]] if key else []))

    def signer():
        return project.locked()["acme/gelu@1"]["builds"]["torch-cpu"].get("signer")

    publish("first", "a = 1")
    project("lock")
    publish("first", "a = 2")
    assert "Updated" in project("update").out
    assert signer() == keys["first"][2]

    publish(second_key, "a = 3")
    before = project.files()
    refusal = project("update", status=5).err
    assert keys["first"][2] in refusal
    assert "--accept-signer-change" in refusal
    assert project.files() == before

    project("update", "--accept-signer-change")
    assert signer() == (second_key and keys[second_key][2])


def test_a_required_signer_is_required_when_locking(project, author):
    key = author.new_key("first")
    author.build().publish()
    rule = f'{{ kernels = "acme/*", key = "{key[1]}", required = true }}'
    project.write(f'[dependencies]\n"acme/gelu" = 1\n[trust]\nsigners = [{rule}]\n')
    project("lock", status=5)

    author.build(["torch-cuda"]).publish("--key", key[0])
    assert "(torch-cpu) is left out of the lock" in project("lock").err
    assert list(project.locked()["acme/gelu@1"]["builds"]) == ["torch-cuda"]


def states(status):
    return {
        kernel["kernel"]: [cell["state"] for cell in kernel["targets"]]
        for kernel in status["kernels"]
    }


def test_status_is_the_table_of_kernels_and_targets(project):
    commit = project.release("acme/gelu", EVERYWHERE)
    project.release("acme/util", [CUDA_BUILD])
    project.release("acme/attn", metadata=depends_on("acme/util@1"))
    limited = '{ version = 1, targets = ["h100"] }'
    project.depend({"acme/gelu": 1, "acme/attn": limited}, h100=H100, mi300x=MI300X)
    assert project.json("status")["up_to_date"] is False
    project("lock")
    project.hub.requests.clear()

    table = [line.split() for line in project("status").out.splitlines()]

    assert table[0] == ["Kernel", "Locked", "h100", "mi300x"]
    assert table[2] == ["acme/gelu", "v1", f"({commit[:10]})", CUDA_BUILD, ROCM_BUILD]
    assert table[3][3:] == [CUDA_BUILD, "(unproven)", "-"]
    assert project.json("status")["up_to_date"] is True
    assert project.hub.requests == []


def test_status_says_what_an_upgrade_needs_and_changes_nothing(project):
    now = {CUDA_BUILD: ["9.0"], ROCM_BUILD: ["gfx942"]}
    upgraded = {NEXT_CUDA_BUILD: ["9.0"], ROCM_BUILD: ["gfx942"]}
    names = ["acme/commit", "acme/major", "acme/split", "acme/stuck"]
    for name in names:
        project.release(name, now)
    project.release("acme/fine")
    project.depend(dict.fromkeys([*names, "acme/fine"], 1), h100=H100, mi300x=MI300X)
    project("lock")
    project.release("acme/commit", upgraded)
    project.release("acme/major", upgraded, version=2)
    project.release("acme/split", {NEXT_CUDA_BUILD: ["9.0"]}, version=2)
    before = project.files()

    status = project.json("status", "--target", "h100,torch=2.14", status=3)

    assert states(status) == {
        "acme/commit": ["update"],
        "acme/fine": ["fits"],
        "acme/major": ["update"],
        "acme/split": ["blocked"],
        "acme/stuck": ["blocked"],
    }
    cells = {kernel["kernel"]: kernel["targets"][0] for kernel in status["kernels"]}
    assert cells["acme/commit"]["fix"] == "khub update acme/commit"
    assert cells["acme/major"]["fix"] == "khub add acme/major@2"
    assert "other targets" in cells["acme/split"]["reasons"][-1]
    assert "2.13" in " ".join(cells["acme/stuck"]["reasons"])
    assert project.files() == before

    offline = project.json("status", "--target", "h100,torch=2.14", "--offline", status=4)
    assert states(offline)["acme/stuck"] == ["unknown"]
    project("status", "--target", "h100", "--offline")


def test_a_signer_that_becomes_known_is_recorded_and_verified(project, author):
    key, public, signer = author.new_key("acme")
    author.build().publish("--key", key)
    project.depend({"acme/gelu": 1})
    project("sync", "--target", CPU)
    assert project.json("verify")["kernels"][0]["signer"] is None

    project.write_config(f'[trust]\nsigners = [{{ kernels = "acme/*", key = "{public}" }}]\n')
    assert project.json("verify")["kernels"][0]["signer"] == signer
    assert "Updated the signers of acme/gelu" in project("update").out
    assert project.locked()["acme/gelu@1"]["builds"]["torch-cpu"]["signer"] == signer


def test_a_denied_release_is_refused_when_locking_for_a_target(project):
    commit = project.release("acme/gelu")
    project.depend({"acme/gelu": 1}, cpu=CPU)
    project.write_config(f'[trust]\ndeny = ["{commit}"]\n')
    assert "is denied" in project("lock", status=5).err


@pytest.mark.parametrize("denied", ["acme/gelu", "acme/util"])
def test_without_targets_a_denied_commit_is_neither_pinned_nor_kept(project, denied):
    def release(repo):
        needs = depends_on("acme/util@1") if repo == "acme/gelu" else None
        return project.release(repo, metadata=needs)

    commits = {repo: release(repo) for repo in ("acme/gelu", "acme/util")}
    project.depend({"acme/gelu": 1})
    denial = f'[trust]\ndeny = ["{commits[denied]}"]\n'
    project.write_config(denial)
    assert f"at commit {commits[denied]} is denied" in project("lock", status=5).err
    assert "khub.lock" not in project.files()

    project.write_config("")
    project("lock")
    project.write_config(denial)
    before = project.files()
    assert "is denied" in project("lock", status=5).err
    assert project.files() == before

    commits[denied] = release(denied)
    project("lock")
    assert project.pins() == {f"{repo}@1": commit for repo, commit in commits.items()}


def test_a_denial_of_some_builds_leaves_the_lock_as_everyone_has_it(project):
    project.release("acme/gelu", [CPU_BUILD, CUDA_BUILD])
    project.depend({"acme/gelu": 1})
    project.write_config('[trust]\ndeny = [{ kernels = "acme/*", variant = "*-cpu-*" }]\n')
    project("lock")
    assert set(project.locked()["acme/gelu@1"]["builds"]) == {CPU_BUILD, CUDA_BUILD}


def test_a_mistyped_dependency_gets_a_suggestion(project):
    project.release("acme/activation")
    project.depend({"acme/activation": 1})
    project("lock")
    for command in ("remove", "update"):
        assert "did you mean `activation`?" in project(command, "activaton", status=2).err
