"""`khub target probe`, on machines made of fake drivers and sysfs trees."""

import ctypes
import json
import os
import platform
import shutil
from pathlib import Path

import pytest

from support.hardware import KFD_NODES, pci_device

NVIDIA_CARD = pci_device(1, 0x10DE, 0x2330, 0x030200)
NVIDIA_MODULE = {"sys/module/nvidia/version": "550.54.14\n"}


def is_installed(soname):
    try:
        ctypes.CDLL(soname)
    except OSError:
        return False
    return True


def probe(khub, env, backend):
    """The backend's devices, and what it says of itself."""
    answer = khub.json("target", "probe", env=env)
    assert answer["targets"][-1]["kind"] == "cpu"
    devices = [target for target in answer["targets"] if target["kind"] == backend]
    return devices, next(entry for entry in answer["backends"] if entry["name"] == backend)


def archs(khub, env, backend, **variables):
    return [device["arch"] for device in probe(khub, {**env, **variables}, backend)[0]]


def assert_unusable(khub, env, backend, reason, fix):
    devices, status = probe(khub, env, backend)
    assert (devices, status["status"]) == ([], "unusable")
    assert reason in status["reason"] and fix in status["fix"]


def test_the_cpu_is_what_the_system_says_it_is(khub, hardware):
    (cpu,), _ = probe(khub, hardware.none(), "cpu")
    assert (cpu["machine"], cpu["os"]) == (platform.machine(), "linux")
    assert f"glibc {cpu['glibc']}" == os.confstr("CS_GNU_LIBC_VERSION")
    flags = set(Path("/proc/cpuinfo").read_text().split())
    features = {name[8:]: value for name, value in cpu.items() if name.startswith("feature.")}
    assert len(features) >= 8
    assert features == {name: name in flags for name in features}


def test_a_machine_without_accelerators_has_only_its_cpu_and_no_warning(khub, hardware):
    result = khub("target", "probe", "--json", env={**hardware.none(), "CUDA_VISIBLE_DEVICES": ""})
    assert [target["kind"] for target in result.json["targets"]] == ["cpu"]
    assert {entry["name"]: entry["status"] for entry in result.json["backends"]} == {
        **dict.fromkeys(["cuda", "metal", "neuron", "rocm", "xpu"], "absent"),
        "cpu": "present",
    }
    assert result.err == ""


def test_nvidia_gpus_come_in_the_drivers_order_with_their_host(khub, hardware):
    env = hardware.nvidia(["9.0", "8.7", "12.1"], driver="12.10", files=NVIDIA_MODULE)
    (first, orin, spark), _ = probe(khub, env, "cuda")
    assert first["arch"] == "sm_90" and spark["arch"] == "sm_121"
    assert (first["driver"], first["driver_release"]) == ("12.10", "550.54.14")
    assert (first["model"], first["memory"], first["sm_count"]) == ("Fake GPU 0", 80 << 30, 132)
    assert first["host"]["machine"] == platform.machine() and "glibc" in first["host"]
    assert orin["integrated"] and "integrated" not in first
    assert archs(khub, env, "cuda", CUDA_VISIBLE_DEVICES="2,0") == ["sm_121", "sm_90"]
    _, hidden = probe(khub, {**env, "CUDA_VISIBLE_DEVICES": ""}, "cuda")
    assert hidden["status"] == "absent" and "CUDA_VISIBLE_DEVICES" in hidden["reason"]
    assert probe(khub, {**env, "CUDA_DISABLE_PTX_JIT": "1"}, "cuda")[0][0]["ptx_jit"] is False
    assert probe(khub, {**env, "CUDA_FORCE_PTX_JIT": "1"}, "cuda")[0][0]["force_ptx_jit"] is True
    assert "force_ptx_jit" not in probe(khub, {**env, "CUDA_FORCE_PTX_JIT": "0"}, "cuda")[0][0]


@pytest.mark.parametrize(
    "init, files, reason, fix",
    [
        (34, {}, "stub library", "stubs"),
        (803, NVIDIA_MODULE, "(550.54.14)", "reboot"),
        (804, {}, "forward-compatibility", "compat"),
        (802, {}, "fabric manager", "nvidia-fabricmanager"),
        (999, {}, "CUDA error 999", "nvidia-smi"),
        (100, NVIDIA_CARD, "module is not loaded", "modprobe"),
        (100, NVIDIA_CARD | NVIDIA_MODULE, "shows it to no process", "--gpus"),
        ("crash", {}, "Segmentation fault", "--target"),
    ],
)
def test_a_sick_nvidia_driver_is_told_from_an_absent_one(khub, hardware, init, files, reason, fix):
    assert_unusable(khub, hardware.nvidia(["9.0"], init=init, files=files), "cuda", reason, fix)


def test_a_driver_library_without_a_gpu_is_absent(khub, hardware):
    assert probe(khub, hardware.nvidia([]), "cuda")[1]["status"] == "absent"


def test_nvidia_permissions_and_broken_libraries_are_named(khub, hardware):
    env = hardware.nvidia(["9.0"], init=100, files=NVIDIA_MODULE)
    hardware.forbid(env, "dev/nvidiactl")
    assert_unusable(khub, env, "cuda", "`/dev/nvidiactl` cannot be opened", "/dev/nvidiactl")
    env = hardware.machine({"lib/libcuda.so.1": ""})
    assert_unusable(khub, env, "cuda", "libcuda.so.1 does not load", "reinstall")


@pytest.mark.skipif(is_installed("libcuda.so.1"), reason="this machine has a libcuda")
def test_an_nvidia_gpu_without_its_library_is_unusable(khub, hardware):
    assert_unusable(khub, hardware.none(NVIDIA_CARD), "cuda", "libcuda.so.1 is not found", "--gpus")
    assert_unusable(khub, hardware.none({"dev/nvmap": ""}), "cuda", "not found", "--runtime nvidia")


def test_a_jetson_that_this_user_may_not_use_is_not_taken_for_absent(khub, hardware):
    env = hardware.nvidia(["8.7"], init=100)
    hardware.forbid(env, "dev/nvmap")
    assert_unusable(khub, env, "cuda", "`/dev/nvmap` cannot be opened", "/dev/nvmap")


def test_a_leftover_control_device_is_no_sign_of_a_gpu(khub, hardware):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    for env in [hardware.none({"dev/nvidiactl": ""}) | hidden, hardware.nvidia([])]:
        assert probe(khub, env, "cuda")[1]["status"] == "absent"
        hardware.forbid(env, "dev/nvidiactl")
        assert probe(khub, env, "cuda")[1]["status"] == "absent"


def test_one_lost_gpu_is_a_warning_beside_the_others(khub, hardware):
    result = khub("target", "probe", env=hardware.nvidia(["0.0", "9.0"]))
    assert "Fake GPU 1 (sm_90)" in result.out and "banner" not in result.out + result.err
    assert "GPU 0 does not answer" in result.err


def test_amd_gpus_are_read_from_the_kfd_topology(khub, hardware):
    env = hardware.amd(["gfx942", "gfx90a", "gfx1100", "gfx1036"], cpus=8)
    (mi300x, mi210, radeon, ryzen), _ = probe(khub, env, "rocm")
    assert (mi300x["arch"], mi300x["cu_count"], mi300x["pci_chip_id"]) == ("gfx942", 304, 0x74A1)
    assert (mi300x["sramecc"], mi300x["xnack"], mi300x["memory"]) == (True, False, 1 << 30)
    assert mi210["arch"] == "gfx90a"
    assert (radeon["arch"], radeon["cu_count"], radeon["thread_warp_size"]) == ("gfx1100", 48, 32)
    assert "xnack" not in radeon and "integrated" not in radeon and ryzen["integrated"]
    assert probe(khub, {**env, "HSA_XNACK": "1"}, "rocm")[0][0]["xnack"] is True


@pytest.mark.parametrize(
    "variables, visible",
    [
        ({"ROCR_VISIBLE_DEVICES": "2,0"}, "gfx950 gfx90a"),
        ({"ROCR_VISIBLE_DEVICES": "1,1,0"}, "gfx942"),
        ({"ROCR_VISIBLE_DEVICES": "0,7,1"}, "gfx90a"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-abc02,GPU-abc0,1"}, "gfx950"),
        ({"ROCR_VISIBLE_DEVICES": ""}, ""),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "1"}, "gfx942"),
        ({"HIP_VISIBLE_DEVICES": "1,1,0,-1,2"}, "gfx942 gfx90a"),
        ({"CUDA_VISIBLE_DEVICES": "2"}, "gfx950"),
        ({"CUDA_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": "0"}, "gfx90a"),
        ({"CUDA_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": ""}, ""),
        ({"HSA_OVERRIDE_GFX_VERSION": "9.0.10"}, "gfx90a gfx90a gfx90a"),
        (
            {"HSA_OVERRIDE_GFX_VERSION": "11.0.0", "HSA_OVERRIDE_GFX_VERSION_3": "10.3.0"},
            "gfx1100 gfx1030 gfx1100",
        ),
    ],
)
def test_rocm_variables_apply_as_in_the_runtime(khub, hardware, variables, visible):
    env = hardware.amd(["gfx90a", "gfx942", "gfx950"], cpus=2)
    devices, status = probe(khub, {**env, **variables}, "rocm")
    assert [device["arch"] for device in devices] == visible.split()
    assert status["status"] == ("present" if visible else "absent")


def test_a_container_sees_only_its_amd_gpus_and_numbers_them_anew(khub, hardware):
    env = hardware.amd(["gfx90a", "gfx942", "gfx950"])
    hardware.path(env, "dev/dri/renderD128").unlink()
    # Like a node that the device cgroup denies, this opens and then cannot be read.
    denied = hardware.path(env, f"{KFD_NODES}/2/properties")
    denied.unlink()
    denied.mkdir()
    assert archs(khub, env, "rocm", ROCR_VISIBLE_DEVICES="0") == ["gfx950"]
    assert archs(khub, env, "rocm", HSA_OVERRIDE_GFX_VERSION_1="9.4.2") == ["gfx942"]
    hardware.path(env, "dev/dri/renderD130").unlink()
    assert_unusable(khub, env, "rocm", "3 AMD GPUs, but none may be opened", "--device")


def test_an_amd_gpu_that_cannot_be_used_says_why(khub, hardware):
    env = hardware.amd(["gfx942", "gfx942"])
    overridden = {**env, "HSA_OVERRIDE_GFX_VERSION": "gfx942"}
    assert_unusable(khub, overridden, "rocm", "HSA_OVERRIDE_GFX_VERSION is `gfx942`", "9.0.10")
    hardware.path(env, "dev/kfd").unlink()
    assert_unusable(khub, env, "rocm", "`/dev/kfd` cannot be opened", "--device /dev/kfd")
    for device in ["dev/kfd", "dev/dri/renderD129"]:
        env = hardware.amd(["gfx942", "gfx942"])
        hardware.forbid(env, device)
        assert_unusable(khub, env, "rocm", f"`/{device}` cannot be opened", device)


def test_intel_gpus_come_from_level_zero(khub, hardware):
    env = hardware.intel([], level_zero=["e20b:20.1.0:0", "7d55:12.71.4:1", "ffff:35.11.0:0"])
    (arc, laptop, future), _ = probe(khub, env, "xpu")
    assert (arc["arch"], arc["model"], arc["pci_chip_id"]) == ("bmg-g21", "Fake Arc e20b", 0xE20B)
    assert (laptop["arch"], laptop["integrated"], future["arch"]) == ("mtl-h", True, "35.11.0")
    assert archs(khub, env, "xpu", ONEAPI_DEVICE_SELECTOR="level_zero:1") == ["mtl-h"]
    assert archs(khub, env, "xpu", ONEAPI_DEVICE_SELECTOR="*:gpu;!level_zero:1,2") == ["bmg-g21"]
    no_driver = hardware.intel([0xE20B], level_zero=[])
    assert_unusable(khub, no_driver, "xpu", "Level Zero has no driver", "compute runtime")


@pytest.mark.skipif(is_installed("libze_loader.so.1"), reason="this machine has Level Zero")
def test_without_level_zero_intel_gpus_come_from_sysfs(khub, hardware):
    old_graphics = 0x3E92
    env = hardware.intel([old_graphics, 0x0BD6, 0x56A0])
    assert archs(khub, env, "xpu") == ["pvc", "dg2-g10"]
    assert archs(khub, env, "xpu", ZE_AFFINITY_MASK="1.0") == ["dg2-g10"]
    assert probe(khub, hardware.intel([old_graphics]), "xpu")[1]["status"] == "absent"
    env = hardware.intel([0x0BD6])
    hardware.forbid(env, "dev/dri/renderD128")
    assert_unusable(khub, env, "xpu", "renderD128` cannot be opened", "renderD128")


def test_neuron_devices_are_told_apart_by_instance_or_core_type(khub, hardware):
    assert archs(khub, hardware.neuron(2), "neuron") == ["trn2", "trn2"]
    assert archs(khub, hardware.neuron(1, "Inf2", "NDv3", "NCv2"), "neuron") == ["inf2"]
    assert archs(khub, hardware.neuron(1, "", "NDv3", "NCv2"), "neuron") == ["inf2"]
    assert archs(khub, hardware.neuron(1, "", "NDv3", "NCv3"), "neuron") == ["trn2"]
    devices, _ = probe(khub, {**hardware.neuron(3), "NEURON_RT_VISIBLE_CORES": "1-4"}, "neuron")
    assert [device["core_count"] for device in devices] == [3, 1]


def test_a_neuron_device_that_cannot_be_used_says_why(khub, hardware):
    network_card = hardware.none(pci_device(1, 0x1D0F, 0xEC20, 0x020000))
    assert probe(khub, network_card, "neuron")[1]["status"] == "absent"
    no_module = hardware.none(pci_device(1, 0x1D0F, 0x7364, 0x088000))
    assert_unusable(khub, no_module, "neuron", "module is not loaded", "modprobe")
    env = hardware.neuron(1)
    assert_unusable(khub, {**env, "NEURON_RT_VISIBLE_CORES": "all"}, "neuron", "`all`", "0-3")
    hardware.forbid(env, "dev/neuron0")
    assert_unusable(khub, env, "neuron", "`/dev/neuron0` cannot be opened", "/dev/neuron0")


def test_metal_is_asked_for_the_gpus_family(khub, hardware):
    (gpu,), _ = probe(khub, hardware.apple(9), "metal")
    assert (gpu["arch"], gpu["metal"], gpu["model"]) == ("apple9", "3", "Apple Fake")
    assert probe(khub, hardware.apple(0), "metal")[1]["status"] == "absent"


def test_what_probe_writes_is_a_target(khub, hardware):
    probed = khub("target", "probe", "--json", env=hardware.nvidia(["9.0", "8.6"]))
    (khub.cwd / "node.json").write_text(probed.out)
    assert khub.json("target", "show", "@node.json")["targets"] == probed.json["targets"]


class TestCache:
    """`target match` reads the node's cache, and `target probe` refreshes it."""

    @staticmethod
    def starts(khub, env, status=0, **variables):
        """Runs a command that needs the GPU, and counts how often the driver has been started."""
        hopper = json.dumps({"type": "Capability", "value": "9.0"})
        khub("target", "match", hopper, env={**env, **variables}, status=status)
        return len(Path(env["FAKE_CUDA_LOG"]).read_text().split())

    def test_the_driver_is_started_once_for_each_visibility(self, khub, hardware):
        env = hardware.nvidia(["9.0", "8.6"])
        assert self.starts(khub, env, CUDA_VISIBLE_DEVICES="0") == 1
        assert self.starts(khub, env, CUDA_VISIBLE_DEVICES="1", status=3) == 2
        assert self.starts(khub, env, CUDA_VISIBLE_DEVICES="0") == 2
        assert self.starts(khub, env, CUDA_VISIBLE_DEVICES="1", status=3) == 2

    def test_a_new_driver_a_new_boot_or_a_damaged_entry_is_probed_again(self, khub, hardware):
        env = hardware.nvidia(["9.0"])
        assert self.starts(khub, env) == 1
        library = hardware.path(env, "lib/libcuda.so.1")
        shutil.copy(library, library.with_name("new")).replace(library)
        assert [self.starts(khub, env), self.starts(khub, env)] == [2, 2]
        (entry,) = (khub.home / "khub-probes").glob("cuda-*.json")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        entry.write_text(entry.read_text().replace(boot, "an earlier boot"))
        assert self.starts(khub, env) == 3
        entry.write_text(entry.read_text()[:100])
        assert [self.starts(khub, env), self.starts(khub, env)] == [4, 4]

    def test_a_fault_is_not_remembered(self, khub, hardware):
        env = hardware.nvidia(["9.0"])
        assert self.starts(khub, env, FAKE_CUDA_INIT="802", status=3) == 1
        assert self.starts(khub, env) == 2

    def test_probe_always_asks_the_driver_and_corrects_the_cache(self, khub, hardware):
        env = hardware.nvidia(["9.0"])
        assert self.starts(khub, env) == 1
        assert archs(khub, env, "cuda", FAKE_CUDA_GPUS="8.0") == ["sm_80"]
        assert self.starts(khub, env, status=3) == 2

    def test_a_folder_that_others_may_write_is_not_believed(self, khub, hardware):
        env = hardware.nvidia(["9.0"])
        assert self.starts(khub, env) == 1
        (khub.home / "khub-probes").chmod(0o777)
        assert self.starts(khub, env) == 2
