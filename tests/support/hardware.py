"""Machines that are not this one: fake driver libraries and sysfs trees.

Each method makes a new machine, and returns the variables under which khub sees it:

    env = hardware.nvidia(["9.0", "8.6"], driver="13.0")
    khub("install", "acme/gelu", env=env)
    khub.env.update(hardware.amd(["gfx942"]))
"""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from support.builds import write_files

DRIVERS = Path(__file__).parent / "drivers"
KFD_NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"
# Not even root may write this, so a link to it is a device without permission.
UNWRITABLE = "/proc/sys/kernel/ostype"

# gfx_target_version, simd_count, simd_per_cu, device_id
AMD_GPUS = {
    "gfx90a": (90010, 416, 4, 0x740F),
    "gfx942": (90402, 1216, 4, 0x74A1),
    "gfx950": (90500, 1024, 4, 0x75A3),
    "gfx1036": (100306, 4, 2, 0x164E),
    "gfx1100": (110000, 192, 2, 0x744C),
    "gfx1151": (110501, 80, 2, 0x1586),
    "gfx1201": (120001, 128, 2, 0x7550),
}


def pci_device(slot, vendor, device, device_class=0x030000):
    folder = f"sys/bus/pci/devices/0000:{slot:02x}:00.0"
    values = {"vendor": vendor, "device": device, "class": device_class}
    return {f"{folder}/{name}": f"{value:#06x}\n" for name, value in values.items()}


def kfd_node(number, **properties):
    lines = "".join(f"{key} {value}\n" for key, value in properties.items())
    return {f"{KFD_NODES}/{number}/properties": lines}


class Hardware:
    def __init__(self, folder, compile_driver):
        self._folder = folder
        self._compile = compile_driver
        self._count = 0

    def machine(self, files=None, libraries=None):
        """A root with these files, and a library folder with these of `drivers/`, by soname."""
        self._count += 1
        root = write_files(self._folder / f"machine{self._count}", files or {})
        (root / "lib").mkdir(parents=True, exist_ok=True)
        for path, driver in (libraries or {}).items():
            (root / "lib" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self._compile(driver), root / "lib" / path)
        return {"KHUB_SYSROOT": str(root), "LD_LIBRARY_PATH": str(root / "lib")}

    def none(self, files=None):
        """No accelerator and no driver."""
        return self.machine(files)

    def nvidia(self, capabilities, driver="13.0", init=0, files=None):
        """`init` is what `cuInit` does: an error code, "crash" or "hang"."""
        env = self.machine(files, {"libcuda.so.1": "libcuda"})
        major, minor = map(int, driver.split("."))
        return {
            **env,
            "FAKE_CUDA_GPUS": " ".join(capabilities),
            "FAKE_CUDA_LEVEL": str(major * 1000 + minor * 10),
            "FAKE_CUDA_INIT": str(init),
            "FAKE_CUDA_LOG": f"{env['KHUB_SYSROOT']}/cuda.log",
        }

    def amd(self, processors, cpus=1):
        """GPU i is node `cpus + i`, with `/dev/dri/renderD{128 + i}` and the id `abc0{i:x}...`."""
        files = {"dev/kfd": ""}
        for number in range(cpus):
            files |= kfd_node(number, cpu_cores_count=64, simd_count=0, simd_per_cu=0)
        for index, name in enumerate(processors):
            version, simds, per_cu, chip = AMD_GPUS[name]
            files |= kfd_node(
                cpus + index,
                simd_count=simds,
                simd_per_cu=per_cu,
                wave_front_size=64 if per_cu == 4 else 32,
                gfx_target_version=version,
                vendor_id=0x1002,
                device_id=chip,
                drm_render_minor=128 + index,
                unique_id=(0xABC00 + index) << 44,
                capability=1 << 26 if per_cu == 4 else 0,
            )
            files[f"{KFD_NODES}/{cpus + index}/mem_banks/0/properties"] = (
                "size_in_bytes 1073741824\n"
            )
            files[f"dev/dri/renderD{128 + index}"] = ""
        return self.machine(files)

    def intel(self, chips, level_zero=None):
        """`chips` are the PCI ids in sysfs. `level_zero` lists the loader's GPUs, each like
        "e20b:20.1.0:0"; `None` is no loader."""
        files = {}
        for index, chip in enumerate(chips):
            device = pci_device(index, 0x8086, chip)
            render = f"renderD{128 + index}"
            files |= device | {f"dev/dri/{render}": ""}
            files[f"{Path(next(iter(device))).parent}/drm/{render}/dev"] = ""
        if level_zero is None:
            return self.machine(files)
        env = self.machine(files, {"libze_loader.so.1": "libze_loader"})
        return {**env, "FAKE_ZE_GPUS": " ".join(level_zero)}

    def neuron(self, count, instance="Trn2", device_type="NDv3", core_type="NCv3", cores=4):
        files = {}
        for index in range(count):
            folder = f"sys/class/neuron_device/neuron{index}"
            files[f"dev/neuron{index}"] = ""
            files[f"{folder}/info/architecture/instance_type"] = f"{instance}\n"
            files[f"{folder}/info/architecture/arch_type"] = f"{device_type}\n"
            for core in range(cores):
                files[f"{folder}/neuron_core{core}/info/architecture/arch_type"] = f"{core_type}\n"
        return self.machine(files)

    def apple(self, family):
        libraries = {
            "../System/Library/Frameworks/Metal.framework/Metal": "metal",
            "../usr/lib/libobjc.A.dylib": "metal",
        }
        return {**self.machine({}, libraries), "FAKE_METAL_FAMILY": str(family)}

    @staticmethod
    def path(env, path):
        """A file of the machine."""
        return Path(env["KHUB_SYSROOT"]) / path

    def forbid(self, env, device):
        """Takes away the permission to open one of the machine's devices."""
        link = self.path(env, device)
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(UNWRITABLE)


@pytest.fixture(scope="session")
def compile_fake_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")

    @functools.cache
    def compile_driver(name):
        output = folder / f"{name}.so"
        soname = [f"-Wl,-soname,{name}.so.1"] if name.startswith("lib") else []
        command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", *soname, "-o", output]
        subprocess.run([*command, DRIVERS / f"{name}.c"], check=True)
        return output

    return compile_driver


@pytest.fixture
def hardware(tmp_path, compile_fake_driver):
    return Hardware(tmp_path / "hardware", compile_fake_driver)
