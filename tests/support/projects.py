"""A project folder with a hub to lock against."""

import json

import pytest
import tomllib

from support.builds import release_files
from support.cli import Khub
from support.environments import Environments

CPU = "cpu,torch=2.13,machine=x86_64"
H100 = "nvidia/h100,torch=2.13,cuda=13.0,machine=x86_64"
MI300X = "amd/mi300x,torch=2.13,rocm=7.2,machine=x86_64"
CPU_BUILD = "torch213-cxx11-cpu-x86_64-linux"
CUDA_BUILD = "torch213-cxx11-cu130-x86_64-linux"
ROCM_BUILD = "torch213-cxx11-rocm72-x86_64-linux"
EVERYWHERE = {CPU_BUILD: None, CUDA_BUILD: ["9.0"], ROCM_BUILD: ["gfx942"]}


def depends_on(*specs):
    """The `metadata` option of a build that depends on `acme/util@1` and the like."""
    pairs = [spec.split("@") for spec in specs]
    return {"kernel-depends": [{"repo-id": repo, "version": int(major)} for repo, major in pairs]}


class ProjectFolder(Khub):
    """A `Khub` whose working folder is the project, and whose Python has no framework."""

    def __init__(self, folder, hub, python):
        super().__init__(folder)
        self.hub = hub
        self.use_hub(hub.url)
        self.env["KHUB_PYTHON"] = str(python)

    def release(self, repo, variants=("torch-universal",), version=1, **options):
        """Commits builds, each time with new content, and returns the commit."""
        history = len(self.hub.repo(repo).history(f"v{version}")) if self._has(repo, version) else 0
        options["files"] = {"round.py": f"ROUND = {history}\n", **options.get("files", {})}
        variants = variants if isinstance(variants, dict) else list(variants)
        files = release_files(repo.partition("/")[2], variants, version, **options)
        return self.hub.add(repo, files, branch=f"v{version}")

    def _has(self, repo, version):
        return f"v{version}" in self.hub.repo(repo).branches

    def yank(self, repo, commit, variant):
        yank = {"commit": commit, "variant": variant, "reason": "wrong results"}
        text = json.dumps({"format": 1, "yanks": [yank]})
        self.hub.add(repo, {"khub-advisories.json": text}, branch="main")

    def write(self, text, name="khub.toml"):
        (self.cwd / name).write_bytes(text.encode())

    def read(self, name="khub.toml"):
        return (self.cwd / name).read_bytes().decode()

    def depend(self, dependencies, **targets):
        lines = ["[dependencies]", *(f'"{name}" = {spec}' for name, spec in dependencies.items())]
        lines += ["[targets]", *(f'{name} = "{spec}"' for name, spec in targets.items())]
        self.write("\n".join(lines) + "\n")

    def files(self):
        return {path.name: path.read_bytes() for path in self.cwd.iterdir() if path.is_file()}

    def locked(self):
        """The lock's kernels, by `repo@version` or `repo@revision`."""
        kernels = tomllib.loads(self.read("khub.lock")).get("kernel", [])
        return {f"{one['repo']}@{one.get('version', one.get('revision'))}": one for one in kernels}

    def pins(self):
        return {name: kernel["commit"] for name, kernel in self.locked().items()}

    def synced(self, *arguments, **options):
        """The sorted (kernel, variant) pairs of a `sync`."""
        kernels = self.json("sync", *arguments, **options)["kernels"]
        return sorted((kernel["kernel"], kernel["variant"]) for kernel in kernels)

    def stored(self):
        """The build folders in the cache."""
        return sorted(self.cache.glob("kernels--*/snapshots/*/build/*"))


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    return Environments(folder, folder).empty().path


@pytest.fixture
def project(tmp_path, plain_hub, bare_python):
    return ProjectFolder(tmp_path / "project", plain_hub, bare_python)


@pytest.fixture
def elsewhere(tmp_path, plain_hub, bare_python):
    """Another machine's checkout, with its own home and cache."""
    return ProjectFolder(tmp_path / "elsewhere", plain_hub, bare_python)


@pytest.fixture
def torch_venv(project, environments):
    """Makes the project's Python one with a described CPU Torch 2.13."""
    venv = environments.with_torch("2.13.0+cpu")
    project.env["KHUB_PYTHON"] = str(venv.path)
    return venv
