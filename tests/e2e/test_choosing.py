"""Which build `khub install` takes, and what it says when none fits."""

import pytest

from support.builds import MACHINE
from support.user import CPU, cuda

FLASH = "kernels-community/flash-attn2"
RELATED = "kernels-community/flash-attn3"


def test_a_new_gpu_is_refused_before_any_download_and_told_what_runs(user, hardware):
    user.has_cuda_torch()
    user.offer(FLASH, {cuda(): None}, version=1)
    user.offer(FLASH, {cuda(): ["8.0", "9.0a"]}, version=2)
    user.offer(RELATED, {cuda(): ["10.0"]})
    said = user.refused("flash-attn", env=hardware.nvidia(["10.0"]))
    assert "9.0a" in said
    assert f"the related kernel `{RELATED}@1` fits" in said
    assert f"`{FLASH}@1` may fit" in said
    assert user.code_downloads() == []


@pytest.mark.parametrize(
    ("gpu", "archs", "verdict"),
    [("12.0", ["9.0", "10.0"], "no"), ("8.6", ["8.0"], "yes"), ("8.7", ["8.0"], "unproven")],
)
def test_machine_code_carries_only_within_its_major(user, hardware, gpu, archs, verdict):
    user.has_cuda_torch()
    user.offer("acme/gelu", {cuda(): archs})
    status = 3 if verdict == "no" else 0
    answer = user.khub.json("why", "acme/gelu", env=hardware.nvidia([gpu]), status=status)
    assert answer["variants"][0]["verdict"] == verdict
    assert answer["chosen"] == (None if verdict == "no" else cuda())
    user.khub("install", "acme/gelu", env=hardware.nvidia([gpu]), status=status)


def test_ptx_from_a_newer_toolkit_than_the_driver_is_refused(user, hardware):
    user.has_cuda_torch("13.2")
    user.offer("acme/gelu", {cuda("132"): ["8.0+PTX"]})
    assert "PTX" in user.refused("acme/gelu", env=hardware.nvidia(["12.1"], driver="13.0"))


def test_an_older_toolkits_build_is_taken_when_only_it_has_the_gpu(user, hardware):
    user.has_cuda_torch()
    user.offer("acme/gelu", {cuda("128"): ["8.0"], cuda("126"): ["7.0", "8.0"]})
    assert user.install("acme/gelu", env=hardware.nvidia(["7.0"]))["variant"] == cuda("126")


def test_native_code_beats_ptx(user, hardware):
    user.has_cuda_torch()
    user.offer("acme/gelu", {cuda("128"): ["8.0+PTX"], cuda("126"): ["9.0"]})
    assert user.install("acme/gelu", env=hardware.nvidia(["9.0"]))["variant"] == cuda("126")


def test_a_driver_that_is_too_old_is_named_with_the_one_needed(user, hardware):
    user.has_cuda_torch("13.0")
    user.offer("acme/gelu", {cuda("130"): ["9.0"]})
    said = user.refused("acme/gelu", env=hardware.nvidia(["9.0"], driver="12.4"))
    assert "12.4" in said
    assert "580" in said


def test_another_major_that_fits_is_named_but_not_taken(user):
    stable = f"torch-stable-abi210-cpu-{MACHINE}-linux"
    user.offer("acme/gelu", [CPU.replace("213", "211"), CPU.replace("213", "212")], version=1)
    user.offer("acme/gelu", [stable], version=3)
    said = user.refused("acme/gelu@1")
    assert f"`acme/gelu@3` fits, with {stable}" in said
    assert "builds exist for Torch 2.11, 2.12" in said
    assert "hint: with Torch 2.12" in said


def test_another_cpu_is_one_line(user):
    variants = [
        cuda(toolkit, f"2{minor}", "x86_64") for toolkit in ("126", "128") for minor in range(15)
    ]
    user.offer("acme/gelu", variants)
    said = user.refused("acme/gelu", "--target", "nvidia/gh200,torch=2.13,cuda=12.8")
    assert [line for line in said.splitlines() if line.startswith("  ")] == [
        "  builds exist for x86_64, not for aarch64"
    ]


def test_two_obstacles_are_each_named_once(user, hardware):
    user.venv.add_torch("2.13.0.dev20261201+rocm7.3", hip="7.3.1")
    names = [f"torch213-cxx11-rocm{toolkit}-{MACHINE}-linux" for toolkit in ("63", "64")]
    user.offer("acme/gelu", dict.fromkeys(names, ["gfx942"]))
    said = user.refused("acme/gelu", env=hardware.amd(["gfx1151"]))
    notes = [line for line in said.splitlines() if line.startswith("  ")]
    assert len(notes) == 2
    assert "builds exist for rocm 6.3, 6.4" in notes[0]
    assert "gfx1151" in notes[1]


def test_a_related_kernel_is_suggested_and_never_substituted(user):
    user.offer(FLASH, [cuda(machine="x86_64")])
    user.offer(RELATED, {"torch213-cxx11-rocm72-x86_64-linux": ["gfx942"]})
    said = user.refused("flash-attn", "--target", "amd/mi300x,torch=2.13,rocm=7.2")
    assert "builds exist for cuda, not for rocm" in said
    assert f"the related kernel `{RELATED}@1` fits" in said


def test_without_a_gpu_a_cuda_build_is_installed_as_unproven(user, hardware):
    user.has_cuda_torch()
    user.offer("acme/gelu", {cuda(): ["9.0"], CPU: None})
    result = user.khub("install", "acme/gelu", "--json", env=hardware.none())
    (kernel,) = result.json["kernels"]
    assert (kernel["variant"], kernel["verdict"]) == (cuda(), "unproven")
    assert "is unproven here" in result.err


def test_a_gpu_backend_never_falls_back_to_the_cpu_unless_told(user, hardware):
    user.has_cuda_torch()
    user.offer("acme/gelu")
    env = hardware.nvidia(["9.0"])
    said = user.refused("acme/gelu", env=env)
    assert "builds exist for cpu, not for cuda" in said
    assert "hint: `--backend cpu`" in said
    assert user.install("acme/gelu", "--backend", "cpu", env=env)["variant"] == CPU


def test_cpu_torch_is_named_as_what_keeps_a_gpu_build_out(user, hardware):
    user.offer("acme/gelu", {cuda(): ["9.0"]})
    said = user.refused("acme/gelu", env=hardware.nvidia(["9.0"]))
    assert "Torch is built for the CPU; install one that is built for cuda" in said


def test_what_a_target_leaves_open_comes_from_the_torch_that_it_is_linked_to(user):
    user.has_cuda_torch("12.8")
    user.offer("acme/gelu", {cuda("128"): ["9.0"], cuda("130"): ["9.0"]})
    kernel = user.install("acme/gelu", "--target", "nvidia/h100,torch=2.13")
    assert (kernel["variant"], kernel["verdict"], kernel["module"]) == (cuda("128"), "yes", "gelu")


@pytest.mark.parametrize(
    ("fields", "token"), [({}, "cpu"), ({"cuda": "12.8"}, "cu128"), ({"hip": "7.2.1"}, "rocm72")]
)
def test_a_torch_with_no_suffix_gives_its_backend_by_its_fields(user, fields, token):
    user.venv.add_torch("2.13.0", **fields)
    user.offer("acme/gelu", [CPU.replace("cpu", one) for one in ("cpu", "cu128", "rocm72")])
    assert user.install("acme/gelu")["variant"] == CPU.replace("cpu", token)


def test_without_a_framework_nothing_compiled_is_installed(user, environments):
    user.offer("acme/gelu", [CPU, f"tvm-ffi01-cpu-{MACHINE}-linux"])
    said = user.refused("acme/gelu", "--python", environments.empty().path)
    assert "install Torch or `apache-tvm-ffi` first" in said
    assert "--target" in said


def test_without_torch_the_driver_bounds_the_toolkit(user, environments, hardware):
    names = [f"tvm-ffi01-cu{toolkit}-{MACHINE}-linux" for toolkit in ("126", "128", "130")]
    user.offer("acme/gelu", dict.fromkeys(names, ["9.0"]))
    python = environments.with_tvm_ffi().path
    kernel = user.install("acme/gelu", "--python", python, env=hardware.nvidia(["9.0"], "12.9"))
    assert kernel["variant"] == names[1]


@pytest.mark.parametrize("cxx11", [False, True])
def test_the_cxx_abi_comes_from_torchs_library_not_its_version(user, cxx11):
    user.venv.add_torch("2.6.0+cpu", cxx11_abi=cxx11)
    names = [f"torch26-{abi}-cpu-{MACHINE}-linux" for abi in ("cxx98", "cxx11")]
    user.offer("acme/gelu", names)
    assert user.install("acme/gelu")["variant"] == names[cxx11]


@pytest.mark.parametrize("torch", ["2.13.0a0+145a3a7bda.nv26.10", "2.13.0.dev20260924"])
def test_a_nightly_torch_prefers_the_stable_abi_and_is_otherwise_unproven(user, torch):
    user.venv.add_torch(torch)
    stable = f"torch-stable-abi210-cpu-{MACHINE}-linux"
    user.offer("acme/gelu", [CPU, stable])
    answer = user.khub.json("why", "acme/gelu")
    assert [(one["name"], one["verdict"]) for one in answer["variants"]] == [
        (stable, "yes"),
        (CPU, "unproven"),
    ]


def test_a_glibc_floor_is_refused_with_both_numbers(user):
    user.offer("acme/gelu", metadata={"khub": {"floors": {"glibc": "2.32"}}})
    said = user.refused("acme/gelu", "--target", "cpu,torch=2.13,glibc=2.28")
    assert "2.32" in said
    assert "2.28" in said
    assert user.code_downloads() == []


def test_a_builds_predicate_takes_part(user):
    user.offer("acme/gelu", metadata={"khub": {"requires": {"type": "FalsePred"}}})
    user.offer("acme/gelu", ["torch-cpu"])
    assert user.install("acme/gelu")["variant"] == "torch-cpu"


def test_a_build_for_all_devices_beats_one_for_some(user, hardware):
    user.has_cuda_torch()
    env = hardware.nvidia(["9.0", "8.6"])
    user.offer("acme/all", {cuda("128"): ["9.0"], cuda("126"): ["8.0", "9.0"]})
    user.offer("acme/some", {cuda("128"): ["9.0"]})
    assert user.install("acme/all", env=env)["variant"] == cuda("126")
    said = user.khub("install", "acme/some", env=env).err
    assert "does not run on every device" in said
    assert "sm_86" in said


def test_a_lower_version_is_taken_for_a_yes_and_khub_says_so(user):
    user.offer("acme/gelu", version=0)
    user.offer("acme/gelu", version=1)
    user.offer("acme/gelu", [CPU.replace("213", "214")], version=2)
    result = user.khub("install", "acme/gelu")
    assert "took `acme/gelu@1`, because `acme/gelu@2` has no build" in result.err
    assert user.venv.run("import gelu; print(gelu.VERSION)") == "1"
    assert user.khub.json("why", "acme/gelu")["version"] == 1


def test_why_refuses_for_a_dependency_that_has_no_build(user):
    def needs(repo):
        return {"kernel-depends": [{"repo-id": repo, "version": 1}]}

    user.offer("acme/top", metadata=needs("acme/mid"))
    user.offer("acme/mid", metadata=needs("acme/low"))
    user.offer("acme/low", [cuda()])
    said = user.khub("why", "acme/top", status=3).err
    assert "it needs `acme/low@1`, but `acme/low@1` has no build" in said
    user.offer("acme/low", metadata=needs("acme/top"))
    assert user.khub("why", "acme/top").err == ""


def test_search_marks_what_runs_here(user):
    user.offer("acme/gelu-gpu", [cuda()])
    user.offer("acme/gelu-cpu")
    user.offer("acme/other")
    found = user.khub.json("search", "gelu")["kernels"]
    assert [(one["kernel"], one["verdict"]) for one in found] == [
        ("acme/gelu-cpu", "yes"),
        ("acme/gelu-gpu", "no"),
    ]


@pytest.mark.parametrize(("extension", "backend"), [("torch_npu", "cann"), ("torch_tpu", "tpu")])
def test_a_torch_extension_without_a_plugin_is_not_passed_over_in_silence(user, extension, backend):
    user.offer("acme/gelu", ["torch-cpu", f"torch-{backend}"])
    user.venv.add_package(extension)
    for command in ("why", "install"):
        said = user.khub(command, "acme/gelu").err
        assert f"`{extension}`" in said and f"no plugin for `{backend}`" in said
    assert extension not in user.khub("install", "acme/gelu", "--backend", "cpu").err
    user.has_cuda_torch()
    assert extension not in user.khub("why", "acme/gelu", status=None).err


def test_the_alias_of_flash_attention_3_names_the_kernel_of_transformers(user):
    user.offer("kernels-community/flash-attn3")
    for command in ("install", "add"):
        assert "vllm-flash-attn3@1" in user.khub(command, "flash-attn-3").err
    assert "vllm" not in user.khub("sync").err
