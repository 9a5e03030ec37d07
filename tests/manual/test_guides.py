"""Follows each page of the manual, block by block, as a reader would. CONTRIBUTING.md lists the
comments that steer this. Every hub that a page names is a registry on loopback."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import images
from support import native_packages as packages
from support.accepted import assert_file_holds
from support.binaries import CHECK_FAIL, calling, library, provider, with_fatbin
from support.builds import release_files, write_files
from support.cli import BUILD, DEAD_HUB, KHUB, ROOT, Khub
from support.examples import LEFTOVERS
from support.pages import PAGES, blocks_of
from support.projects import CPU_BUILD, CUDA_BUILD, ROCM_BUILD
from support.publishing import MANIFEST
from support.wheel_indexes import add_loadable_torch, built, confine_to

GPUS = {CUDA_BUILD: ["8.0", "9.0"], ROCM_BUILD: ["gfx942"]}
NEXT_TORCH = {CUDA_BUILD.replace("213", "214"): ["9.0"]}
EVERYWHERE = {CPU_BUILD: None, **GPUS, **NEXT_TORCH}
RELEASES = [
    ("kernels-community/activation", 1, EVERYWHERE),
    ("kernels-community/flash-attn2", 2, EVERYWHERE),
    ("acme/gelu", 2, {**EVERYWHERE, "torch213-cxx11-acme-x86_64-linux": ["a2"]}),
    ("acme/fused", 3, {**GPUS, **NEXT_TORCH}),
    ("acme/rope", 1, {"torch212-cxx11-cu128-x86_64-linux": ["9.0"]}),
    ("acme/rope", 2, {"torch-stable-abi210-cu128-x86_64-linux": ["9.0"]}),
]


def matches(shown, text):
    """`…` stands for any part of a line, and a line that has only it for any lines."""
    pattern = re.sub(r"(?m)^…\\\n", r"(?:.*\\n)*", re.escape(shown))
    return re.fullmatch(pattern.replace("…", ".*"), text) is not None


class Reader(Khub):
    """One shell session, in which variables and the working folder last from block to block."""

    def __init__(self, folder, registry):
        super().__init__(folder)
        self.use_hub(registry.url, registry.token)
        self.servers = []
        self.places = {
            "https://kernels.example.com": registry.url,
            "https://huggingface.co": registry.url,
            "http://kernels.lab.example:8080": DEAD_HUB,
            "/shared": str(self.home / "shared"),
        }
        (self.home / "shared").mkdir()
        self.env["PATH"] = f"{self.home / 'bin'}:{KHUB.parent}:{self.env['PATH']}"
        write_files(self.cwd, {"train.py": "import activation\n", "token.txt": registry.token})

    def activate(self, venv):
        self.env.update(VIRTUAL_ENV=venv.path, PATH=f"{venv.path}/bin:{self.env['PATH']}")
        # The wheel would have installed the module.
        (venv.site / "wheel.pth").write_text(f"{ROOT / 'packaging/python'}\n")

    def add_program(self, name, script):
        write_files(self.home / "bin", {name: f"#!/bin/sh\n{script}\n"})
        (self.home / "bin" / name).chmod(0o755)

    def localize(self, text):
        return re.sub("|".join(map(re.escape, self.places)), lambda old: self.places[old[0]], text)

    def script_of(self, text):
        script = self.localize(text)
        assert not re.search(r"\w+://(?!127\.0\.0\.1:)", script), f"it names a host: {script}"
        return script

    def shell(self, text, check=True):
        """Returns the output, with stderr in its place."""
        assert not re.search(r"\bkhub(-registry)? serve", text), "mark it `keeps running`"
        saved = self.home / "variables"
        script = f"exec 2>&1; trap 'env -0 > ~/variables' EXIT\n{self.script_of(text)}"
        done = self.run("bash", "-eo", "pipefail", "-c", script, status=0 if check else None)
        self.env = dict(pair.split("=", 1) for pair in saved.read_text().split("\0")[:-1])
        self.cwd = Path(self.env["PWD"])
        return done.out

    def serve(self, text):
        """On a free port, which then stands for the default one."""
        wrapper = 'khub() { exec khub "$@" --listen 127.0.0.1:0; }\n'
        command = ["bash", "-ec", wrapper + self.script_of(text)]
        with open(self.home / "server.log", "a") as log:
            options = {"stdout": subprocess.PIPE, "stderr": log, **self._context(None, None)}
            self.servers.append(subprocess.Popen(command, **options))
        url = self.servers[-1].stdout.readline().strip()
        assert url, (self.home / "server.log").read_text()
        self.places["http://127.0.0.1:8080"] = url

    def converse(self, block):
        """The block as it should read."""
        text = ""
        for command, shown in block.exchanges:
            output = self.shell(command, check=False)
            text += f"$ {command}\n{shown if matches(self.localize(shown), output) else output}"
        return text

    def follow(self, block):
        print(f"following {block.place}")
        file = self.cwd / block.detail.replace("~", str(self.home))
        if block.mark == "file":
            write_files(file.parent, {file.name: self.localize(block.text)})
        elif block.mark == "shows":
            assert matches(f"…\n{block.text}…\n", file.read_text()), file.read_text()
        elif block.mark == "keeps running":
            self.serve(block.text)
        elif block.language == "console":
            page = block.page.read_text()
            assert_file_holds(block.page, page.replace(block.text, self.converse(block)))
        elif block.language == "python":
            self.run("python", "-", stdin=block.text)
        else:
            self.shell(block.text)


def steps_of(page):
    def is_step(block):
        return block.mark != "not run" and (
            block.mark or block.commands or block.language == "python"
        )

    return list(filter(is_step, blocks_of(page)))


def fill(registry):
    files = {"bert_padding.py": "def pad_input(): ...\n"}
    for repo, version, variants in RELEASES:
        release = release_files(repo.partition("/")[2], variants, version, files=files)
        registry.publish(repo, release, f"v{version}")
    registry.publish("acme/nightly", release_files("nightly", ["torch-rocm"]), "main")


def write_kernel(folder):
    builds = release_files("gelu", {CUDA_BUILD: GPUS[CUDA_BUILD]}, version=2)
    return write_files(folder, {**builds, "build.toml": MANIFEST.format(version=2)})


def built_for_cuda_12():
    module = packages.needing("libcudart.so.12", "_C")
    return packages.importing("xformers", module, version="0.0.35", requires=["torch"])


def built_for_torch_210():
    symbol = CHECK_FAIL["cxx98"]
    module = packages.extension("_C", calling(symbol), links=(provider("libc10.so", symbol),))
    return packages.importing("torchvision", module, version="0.25.0", requires=["torch==2.10.0"])


def prepare(name, reader, environments, hardware, wheel_sites):
    """Gives the reader what the page takes for granted. Most pages get a described Torch and a fake
    H100, and those that compile or load real code get real frameworks on the CPU."""
    real = {
        "README.md": ("torch", "numpy"),
        "building.md": ("torch", "numpy", "pytest"),
        "operations.md": ("torch", "numpy", "pytest"),
        "c-api.md": ("apache-tvm-ffi", "numpy"),
        "from-kernels.md": ("kernels", "torch"),
    }
    venv = environments.empty(reader.home / "shared/venv")
    reader.activate(venv)
    if name in real:
        venv.add_real(*real[name])
        reader.env.update(hardware.none())
    else:
        venv.add_torch(cuda="13.0")
        reader.env.update(hardware.nvidia(["9.0"]))

    folder = reader.cwd
    if name == "README.md":
        other = packages.add_cuda_torch(environments.empty(folder / "train-env"))
        packages.install(other, built_for_cuda_12())
    elif name in ("c-api.md", "plugins.md"):
        reader.env["PREFIX"] = reader.home / "prefix"
        reader.run("cmake", "--install", BUILD, "--prefix", reader.env["PREFIX"])
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=LEFTOVERS)
        shutil.copy(folder / "examples/acme-plugin/acme.c", folder)
    elif name == "binaries.md":
        links = (provider("libcudart.so.13", "cudaLaunchKernel"),)
        schema = 'const char* schema = "twice(Tensor! out, Tensor input) -> ()";'
        source = with_fatbin("zstd") + calling("cudaLaunchKernel", "gettid") + schema
        write_files(folder, {"_twice.abi3.so": library(source, links=links)})
    elif name == "deploying.md":
        reader.add_program("srun", 'exec "$@"')
    elif name == "errors.md":
        packages.install(packages.add_cuda_torch(venv), built_for_torch_210())
    elif name == "from-kernels.md":
        reader.add_program("kernels", f'exec python "{Path(sys.executable).parent}/kernels" "$@"')
    elif name == "getting-started.md":
        packages.install(add_loadable_torch(venv), built_for_cuda_12())
    elif name == "operations.md":
        reader.cwd = folder / "relu"
        reader("new", "relu", "--framework", "python", cwd=folder)
        reader("build")
        reader("publish", "--repo-id", "kernels-community/activation", "--branch", "v2")
    elif name == "picking.md":
        add_loadable_torch(venv)
        confine_to(site := wheel_sites(), reader)
        reader.env["PATH"] += f":{KHUB.parent}"
        reader.env["UV_DEFAULT_INDEX"] = f"{site.url}/simple"
        stems = ["2.8.3+cu13torch2.13", "2.7.4+cu13torch2.10"]
        wheels = [built(f"flash_attn-{stem}cxx11abiTRUE", renamed=True) for stem in stems]
        site.releases("Dao-AILab/flash-attention", wheels)
        site.links(built("natten-0.21.6+torch2130cu130"), at="/whl.natten.org")
    elif name == "projects.md":
        reader.run("git", "init", "--quiet")
        write_files(folder, {"catalog.json": "{}"})
    elif name == "publishing.md":
        write_kernel(folder)
    elif name == "registry.md":
        write_kernel(folder / "gelu")
    elif name == "scanning.md":
        fused = packages.importing("fused", packages.extension("_C", packages.CUDA_CODE))
        packages.install(packages.add_cuda_torch(venv), fused, built_for_cuda_12())
        layer = images.system_files() | images.venv_files() | images.below(images.SITE, fused)
        (folder / "app.tar").write_bytes(images.tar_of(images.docker_files([images.tar_of(layer)])))
    elif name == "security.md":
        reader("key", "generate", "keys/acme")
        kernel = write_kernel(reader.home / "gelu")
        reader("sign", kernel, "--key", "keys/acme.key")
        reader("publish", kernel)
        shutil.copytree(kernel / "build" / CUDA_BUILD, folder, dirs_exist_ok=True)
    elif name == "settings.md":
        write_files(reader.home, {".config/khub/our-gpus.json": "{}"})


def case_of(page):
    """`khub test` starts Torch many times."""
    is_slow = page.name in ("building.md", "operations.md")
    return pytest.param(page, id=page.name, marks=[pytest.mark.full] if is_slow else [])


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if steps_of(page)])
def test_the_commands_of_a_page_work(page, tmp_path, registry, environments, hardware, wheel_sites):
    fill(registry)
    reader = Reader(tmp_path, registry)
    prepare(page.name, reader, environments, hardware, wheel_sites)
    try:
        for block in steps_of(page):
            reader.follow(block)
    finally:
        for server in reader.servers:
            server.terminate()
            server.communicate()


def test_an_ellipsis_stands_for_a_part_of_a_line_or_for_whole_lines():
    assert matches("a … d\n…\nz\n", "a b c d\nx\ny\nz\n")
    assert not matches("a … d\n", "a b\nc d\n")
    assert not matches("a.c\n…\n", "abc\n")
