"""A dependency that names its backend, beside those that take the machine's."""

import pytest

from support.caches import stamps
from support.projects import CPU_BUILD, CUDA_BUILD, H100, depends_on

BOTH = {CPU_BUILD: None, CUDA_BUILD: ["9.0"]}
ON_CPU = '{ version = "*", backend = "cpu" }'


@pytest.fixture
def gpu_project(project, torch_venv, hardware):
    torch_venv.add_torch(cuda="13.0")
    project.env.update(hardware.nvidia(["9.0"]))
    for name in ("attention", "lexer"):
        project.release(f"acme/{name}", BOTH)
    return project


def test_add_writes_the_backend_for_that_kernel_alone(gpu_project, torch_venv):
    gpu_project("add", "acme/attention")
    gpu_project("add", "acme/lexer", "--backend", "cpu")
    assert '"acme/lexer" = { version = 1, backend = "cpu" }' in gpu_project.read()
    expected = [("acme/attention", CUDA_BUILD), ("acme/lexer", CPU_BUILD)]
    assert gpu_project.synced("--locked") == expected
    assert torch_venv.run("import lexer; print(lexer.VARIANT)") == CPU_BUILD
    rows = gpu_project.json("status")["kernels"]
    assert [(row["kernel"], row["targets"][0]["variant"]) for row in rows] == expected
    bundled = gpu_project.json("bundle", "create", "-o", "k.tar.zst")["kernels"]
    assert sorted((one["kernel"], one["variant"]) for one in bundled) == expected
    gpu_project("sync", "--check")


def test_the_lock_takes_a_version_with_that_backend_and_notices_a_change(gpu_project):
    gpu_project.release("acme/lexer", {CUDA_BUILD: ["9.0"]}, version=2)
    gpu_project.depend({"acme/lexer": '"*"'}, h100=H100)
    gpu_project("lock")
    assert list(gpu_project.locked()) == ["acme/lexer@2"]
    gpu_project.depend({"acme/lexer": ON_CPU}, h100=H100)
    assert "`backend` of" in gpu_project("sync", "--locked", status=6).err
    assert gpu_project.synced("--target", "h100") == [("acme/lexer", CPU_BUILD)]
    assert list(gpu_project.locked()) == ["acme/lexer@1"]


def test_a_shared_dependency_is_installed_for_both(gpu_project, torch_venv):
    gpu_project.release("acme/util", BOTH)
    source = {"__init__.py": "import kernels\nutil = kernels.get_kernel_dep('acme/util')\n"}
    for name in ("one", "two"):
        gpu_project.release(f"acme/{name}", BOTH, files=source, metadata=depends_on("acme/util@1"))
    gpu_project.depend({"acme/one": 1, "acme/two": ON_CPU})
    gpu_project("sync")
    code = "import one, two; print(one.util.VARIANT, two.util.VARIANT)"
    assert torch_venv.run(code) == f"{CUDA_BUILD} {CPU_BUILD}"
    before = stamps(torch_venv.path)
    gpu_project("sync")
    assert stamps(torch_venv.path) == before


def test_a_backend_that_does_not_exist_or_fit_is_named(gpu_project, torch_venv):
    gpu_project.depend({"acme/attention": '{ version = 1, backend = "cdua" }'})
    said = gpu_project("lock", status=3).err
    assert "the `backend` of `acme/attention`" in said and "cuda" in said
    gpu_project.depend({"acme/attention": '{ version = 1, backend = "cuda" }'})
    torch_venv.add_torch()
    assert "needs Torch for cuda" in gpu_project("sync", status=3).err
