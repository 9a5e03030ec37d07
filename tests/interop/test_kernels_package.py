"""The released `kernels` package and real Torch, with what khub published and installed."""

import pytest

from support.builds import release_files


@pytest.fixture
def published(khub, registry):
    khub.use_hub(registry.url)

    def publish(example):
        khub("publish", example.folder, env={"KHUB_TOKEN": registry.token})
        return f"import kernels\nkernel = kernels.get_kernel({example.repo!r}, version=1)\n"

    return publish


def downloads(registry):
    return [
        line
        for line in registry.log.splitlines()
        if "GET" in line and "/build/" in line and "/resolve/" in line
    ]


def test_kernels_loads_what_khub_published_and_khub_reuses_its_download(
    khub, registry, published, environments, torch_example
):
    venv = environments.real("kernels", "torch", "numpy")
    venv.run(published(torch_example) + torch_example.check, khub.env)
    by_python = downloads(registry)
    assert any(".so" in line for line in by_python)

    (kernel,) = khub.json("install", torch_example.repo, "--python", venv.path)["kernels"]
    assert kernel["verdict"] == "yes"
    # Only the metadata is read again, to choose a build.
    assert all("metadata.json" in line for line in downloads(registry)[len(by_python) :])


def test_what_khub_installed_loads_offline_and_imports_without_kernels(
    khub, registry, published, environments, torch_example, tvm_ffi_example
):
    plain = environments.real()
    examples = (torch_example, tvm_ffi_example)
    loads = [published(example) + example.check for example in examples]
    khub("install", *(example.repo for example in examples), "--python", plain.path)
    registry.stop()

    imports = [f"import {example.module} as kernel\n{example.check}" for example in examples]
    no_kernels = "import importlib.util\nassert importlib.util.find_spec('kernels') is None\n"
    plain.run(no_kernels + "".join(imports))
    with_kernels = environments.real("kernels", "torch", "apache-tvm-ffi", "numpy")
    with_kernels.run("".join(loads), {**khub.env, "HF_HUB_OFFLINE": "1"})


def test_one_variant_of_many_loads_offline_after_python_listed_them_all(
    khub, plain_hub, environments
):
    khub.use_hub(plain_hub.url)
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu", "torch-cuda", "torch-rocm"]))
    venv = environments.real("kernels")
    get = "kernels.get_kernel('acme/gelu', version=1, backend='cpu')"
    load = f"import kernels; print({get}.VARIANT)"
    assert venv.run(load, khub.env) == "torch-cpu"
    khub("install", "acme/gelu", "--python", venv.path, "--backend", "cpu")
    plain_hub.requests.clear()
    assert venv.run(load, {**khub.env, "HF_HUB_OFFLINE": "1"}) == "torch-cpu"
    assert plain_hub.requests == []
