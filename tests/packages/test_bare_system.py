"""The tarball in a root with nothing but glibc 2.28: on this CPU, and on the other under qemu."""

import contextlib
import os
import shutil
import struct
import subprocess

import pytest

from support.binaries import defining, library
from support.builds import release_files, write_files
from support.caches import add_kernel, install_words
from support.certificates import LoopbackCertificate
from support.cli import ROOT
from support.hardware import DRIVERS, pci_device
from support.packages import MACHINES, BareSystem, compiler_for
from support.plain_hub import PlainHub

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200)]

LARGE_PAGE = 65536
CALLS_ITS_LIBRARY = """import ctypes, pathlib
answer = ctypes.CDLL(str(pathlib.Path(__file__).with_name("_gelu.so"))).run()
"""


@contextlib.contextmanager
def serving(system):
    command = system.command("khub", "serve", "/home/registry", "--listen", "127.0.0.1:0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            # By name, which takes glibc's resolver.
            system.env["HF_ENDPOINT"] = (
                server.stdout.readline().strip().replace("127.0.0.1", "localhost")
            )
            system.env["HF_TOKEN"] = (system.root / "home/registry/admin-token").read_text().strip()
            yield
        finally:
            server.terminate()
    assert server.returncode == 0


def whole_pages(content):
    """With large pages, qemu faults on the rest of a file's last page, where Linux gives zeros."""
    return content + bytes(2 * LARGE_PAGE - len(content) % LARGE_PAGE)


def use_large_pages(system):
    for path in system.root.rglob("*"):
        if path.is_file() and not path.is_symlink() and path.read_bytes()[:4] == b"\x7fELF":
            path.write_bytes(whole_pages(path.read_bytes()))
    # glibc's loader also uses the rest of its own last page, so its data segment must say so.
    loader = system.root / "lib64/ld-linux-aarch64.so.1"
    content = bytearray(loader.read_bytes())
    size_of_data = 64 + 56 + 40  # After the ELF header and one program header: `p_memsz`.
    (size,) = struct.unpack_from("<Q", content, size_of_data)
    struct.pack_into("<Q", content, size_of_data, size + LARGE_PAGE)
    loader.write_bytes(content)
    system.env["QEMU_PAGESIZE"] = str(LARGE_PAGE)


def add_torch(system, cuda=None):
    version = f"__version__ = '2.13.0'\ncuda = {cuda!r}\nhip = None\n"
    write_files(system.add_python(), {"torch/__init__.py": "", "torch/version.py": version})


def publish(system, variants):
    """Publishes `acme/gelu`; `variants` maps each name to its archs."""
    for variant, archs in variants.items():
        compiler = compiler_for(next(machine for machine in MACHINES if machine in variant))
        files = {
            "__init__.py": f"{CALLS_ITS_LIBRARY}VARIANT = {variant!r}\n",
            "_gelu.so": whole_pages(library(defining("run"), compiler=compiler)),
            "données.bin": os.urandom(12 << 20 if archs is None else 16),
        }
        write_files(system.root / "work/gelu", release_files("gelu", {variant: archs}, files=files))
    system.khub("publish", "gelu", "--repo-id", "acme/gelu")


def imported(system):
    return system.run("/venv/bin/python", "-c", "import gelu; print(gelu.VARIANT, gelu.answer)").out


def test_serve_publish_lock_sync_and_bundle(bare_system):
    system = bare_system
    add_torch(system)
    variant = f"torch213-cxx11-cpu-{system.machine}-linux"
    with serving(system):
        publish(system, {f"torch213-cxx11-cpu-{machine}-linux": None for machine in MACHINES})
        system.khub("add", "acme/gelu")
        assert imported(system) == f"{variant} 42\n"
        system.khub("lock", "--check")
        system.khub("bundle", "create", "-o", "kernels.tar.zst")
    shutil.rmtree(system.root / "home/cache")
    system.khub("bundle", "import", "kernels.tar.zst")
    system.khub("sync", "--locked", "--offline")
    system.khub("verify")
    assert imported(system) == f"{variant} 42\n"


def test_every_plugin_loads_and_the_cpu_is_this_roots(bare_system):
    answer = bare_system.khub("target", "probe", "--json").json
    assert {entry["name"]: entry["status"] for entry in answer["backends"]} == {
        **dict.fromkeys(["cuda", "metal", "neuron", "rocm", "xpu"], "absent"),
        "cpu": "present",
    }
    (cpu,) = answer["targets"]
    assert (cpu["machine"], cpu["glibc"]) == (bare_system.machine, "2.28")


def test_libkhub_probes_and_reports_an_error(bare_system):
    source = """#include <khub/khub.h>
#include <stdio.h>
int main(void) {
    khub_target* target;
    if (khub_target_create(NULL, &target) == KHUB_OK) {
        puts(khub_target_json(target));
    }
    khub_target_create("nvidia/h1000", &target);
    fputs(khub_last_error(), stderr);
}"""
    prefix = bare_system.root / "opt/khub"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", "-lkhub", "-Wl,-rpath,/opt/khub/lib"]
    program = ["-xc", "-", *flags, "-o", bare_system.root / "work/user"]
    bare_system.user.run(compiler_for(bare_system.machine), *program, stdin=source)
    result = bare_system.run("/work/user")
    (cpu,) = result.json["targets"]
    assert (cpu["machine"], cpu["glibc"]) == (bare_system.machine, "2.28")
    assert "nvidia/h1000" in result.err


def test_https_finds_each_distributions_authorities(bare_system, tmp_path):
    system, certificate = bare_system, LoopbackCertificate(tmp_path)
    name = system.user.run("openssl", "x509", "-hash", "-noout", "-in", certificate.path).out
    # The system's own configuration is for another OpenSSL, and would stop this one.
    foreign = "config_diagnostics = 1\nopenssl_conf = init\n[init]\nunknown_module = x\n"
    write_files(system.root, {"etc/ssl/openssl.cnf": foreign, "etc/pki/tls/openssl.cnf": foreign})
    with PlainHub(tls=certificate.server_context()) as hub:
        add_kernel(hub)
        system.env["HF_ENDPOINT"] = hub.url
        assert "SSL_CERT_FILE" in system.khub(*install_words(), status=4).err
        for path, env in {
            "etc/ssl/certs/ca-certificates.crt": {},
            "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": {},
            "etc/pki/tls/certs/ca-bundle.crt": {},
            "etc/ssl/ca-bundle.pem": {},
            "etc/ssl/cert.pem": {},
            f"etc/ssl/certs/{name.strip()}.0": {},
            "home/private.pem": {"SSL_CERT_FILE": "/home/private.pem"},
        }.items():
            write_files(system.root, {path: certificate.path.read_bytes()})
            hub.requests.clear()
            system.khub(*install_words("gelu", "--upgrade"), env=env)
            assert hub.requests, path
            (system.root / path).unlink()


def arm_machine(tmp_path, dist, cpu, capability, driver_folder, files):
    """An aarch64 system whose fake driver is found as the real one is: through `ldconfig`."""
    system = BareSystem(tmp_path, dist, "aarch64")
    driver = library(
        (DRIVERS / "libcuda.c").read_text(), soname="libcuda.so.1", compiler=compiler_for("aarch64")
    )
    files = {
        f"{driver_folder}/libcuda.so.1": driver,
        "etc/ld.so.conf": f"/{driver_folder}",
        **files,
    }
    write_files(system.root, files)
    shutil.copy(system.sysroot / "sbin/ldconfig", system.root / "tmp")
    system.run("/tmp/ldconfig")
    system.env |= {"FAKE_CUDA_GPUS": capability, "FAKE_CUDA_LEVEL": "12060", "QEMU_CPU": cpu}
    add_torch(system, cuda="12.6")
    return system


def test_a_grace_with_64_kib_pages_gets_its_own_build(tmp_path, dist):
    files = {"sys/module/nvidia/version": "560.35.03\n", **pci_device(1, 0x10DE, 0x2342, 0x030200)}
    system = arm_machine(tmp_path, dist, "max", "9.0", "usr/lib/aarch64-linux-gnu", files)
    use_large_pages(system)
    page = system.run("/venv/bin/python", "-c", "import mmap; print(mmap.PAGESIZE)").out
    assert page == "65536\n"
    gpu, cpu = system.khub("target", "probe", "--json").json["targets"]
    assert (gpu["arch"], gpu["host"]["machine"]) == ("sm_90", "aarch64")
    assert all(cpu[f"feature.{name}"] for name in ["asimd", "sve", "sve2", "i8mm", "bf16"])
    assert "feature.avx2" not in cpu
    with serving(system):
        publish(system, {f"torch213-cxx11-cu126-{name}-linux": ["9.0"] for name in MACHINES})
        system.khub("install", "acme/gelu")
    assert imported(system) == "torch213-cxx11-cu126-aarch64-linux 42\n"

    small_pages = ("-Wl,-z,max-page-size=4096",)
    content = library(defining("run"), flags=small_pages, compiler=compiler_for("aarch64"))
    files = {"__init__.py": CALLS_ITS_LIBRARY, "_gelu.so": content}
    variant = "torch213-cxx11-cu126-aarch64-linux"
    write_files(system.root / "work/small", release_files("small", {variant: ["9.0"]}, files=files))
    assert "pages of 64" in system.khub("install", "./small", status=3).err
    load = ["/venv/bin/python", f"small/build/{variant}/__init__.py"]
    assert "not page-aligned" in system.run(*load, status=1).err
    del system.env["QEMU_PAGESIZE"]
    system.run(*load)
    system.khub("target", "probe")  # A real machine would have restarted, which also does this.
    system.khub("install", "./small")


def test_a_jetson_is_found_without_a_pci_device_and_takes_only_its_own_code(tmp_path, dist):
    folder = "usr/lib/aarch64-linux-gnu/tegra"
    system = arm_machine(tmp_path, dist, "cortex-a76", "8.7", folder, {})
    gpu, cpu = system.khub("target", "probe", "--json").json["targets"]
    assert (gpu["arch"], gpu["integrated"]) == ("sm_87", True)
    assert cpu["feature.asimddp"] and not cpu["feature.sve"]
    variant = "torch213-cxx11-cu126-aarch64-linux"
    with serving(system):
        publish(system, {variant: ["9.0"]})
        assert "sm_87" in system.khub("install", "acme/gelu", status=3).err
        publish(system, {variant: ["8.7", "9.0"]})
        system.khub("install", "acme/gelu")
    assert imported(system) == f"{variant} 42\n"


@pytest.mark.parametrize("machine", MACHINES)
def test_the_unit_tests_pass_as_the_packages_are_compiled(machine):
    env = {**os.environ, "KHUB_PRESET": f"portable-{machine}"}
    subprocess.run(["flock", "packaging", "./dev", "unit"], cwd=ROOT, env=env, check=True)
