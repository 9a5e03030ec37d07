"""`khub test`, and `khub search --op`."""

import pytest

from support.binaries import defining, library
from support.builds import release_files, write_files
from support.ffi import CUDA_BUILD, kernel_files

# Each builtin as Torch computes it, in both forms, and with a signature of another kind.
TORCH_KERNEL = """
import torch
import torch.nn.functional as F

library = torch.library.Library("_acts", "DEF")
ops = torch.ops._acts

def define(schema, function):
    library.define(schema)
    library.impl(schema.partition("(")[0], function, "CPU")

def writing(function):
    def write(out, *inputs):
        out.copy_(function(*inputs))
    return write

def tanh(x):
    return F.gelu(x, approximate="tanh")

def gated(first, second=lambda x: x):
    return lambda x: first(x.chunk(2, -1)[0]) * second(x.chunk(2, -1)[1])

def rotate(x1, x2, cos, sin, out1, out2, conj):
    turn = torch.complex(cos.float(), sin.float())
    turned = torch.complex(x1.float(), x2.float()) * (turn.conj() if conj else turn)
    out1.copy_(turned.real)
    out2.copy_(turned.imag)

for name, function in dict(
    gelu=F.gelu, gelu_fast=tanh, gelu_new=tanh, gelu_tanh=tanh, relu=F.relu, silu=F.silu,
    gelu_quick=lambda x: x * torch.sigmoid(1.702 * x), gelu_and_mul=gated(F.gelu),
    gelu_tanh_and_mul=gated(tanh), silu_and_mul=gated(F.silu),
    mul_and_silu=gated(lambda x: x, F.silu),
).items():
    define(f"{name}(Tensor! out, Tensor input) -> ()", writing(function))
define("fatrelu_and_mul(Tensor! out, Tensor input, float threshold) -> ()",
       writing(lambda x, threshold: gated(lambda a: F.threshold(a, threshold, 0))(x)))
define("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor",
       lambda x, weight, eps: F.rms_norm(x, weight.shape, weight, eps))
define("apply_rotary(Tensor x1, Tensor x2, Tensor cos, Tensor sin, Tensor! out1, Tensor! out2, "
       "bool conj) -> ()", rotate)
"""
# tvm-ffi kernels are reached through `ops` too, so Python can stand for a misbehaving one.
MISBEHAVING = """
import signal, time

class ops:
    # It brings the alarm forward, so that the test needs no short time limit.
    def relu(out, x): signal.setitimer(signal.ITIMER_REAL, 0.01); time.sleep(1000)
    def silu(out, x): pass
    def gelu(out, x): raise ValueError("never")
"""
# A driver whose device memory is the host's, so that a kernel in plain C++ can use it.
DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuMemAlloc_v2(void** memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuGetErrorName(int status, const char** name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
"""
DRIVER_CALLS = "cuInit cuDeviceGet cuDevicePrimaryCtxRetain cuCtxSetCurrent cuCtxSynchronize"


def by_name(report):
    return {one["name"]: (one["status"], one["detail"]) for one in report["operations"]}


@pytest.fixture
def user(khub, environments):
    khub.env.update(environments.real("apache-tvm-ffi").variables, KHUB_BACKEND="cpu")
    return khub


def test_a_crash_and_wrong_numbers_are_reported_by_operation(user):
    declared = {
        "echo": "echo(Any a, Any b) -> Any[]",
        "silu": "silu(Tensor x, int n) -> ()",
        "rms_norm": "rms_norm(Tensor! out, Tensor x, Tensor w, float epsilon) -> ()",
    }
    write_files(user.cwd, kernel_files(operations=declared))
    report = user.json("test", status=1)
    found = by_name(report)
    assert {name: status for name, (status, _) in found.items()} == {
        "echo": "skipped",
        "gelu": "crashed",
        "gelu_quick": "failed",
        "relu": "passed",
        "rms_norm": "failed",
        "silu": "skipped",
    }
    assert "was killed" in found["gelu"][1]
    assert "float32 [1, 64]: " in found["gelu_quick"][1] and "are wrong" in found["gelu_quick"][1]
    assert found["relu"][1] == "float32; refuses float16, bfloat16"
    assert "gelu, gelu_quick, rms_norm" in report["error"]["message"]
    assert by_name(user.json("test", "--seed", "1", status=1))["gelu_quick"] != found["gelu_quick"]
    assert not list(user.cwd.rglob("__pycache__"))


def test_a_hang_an_unwritten_output_and_a_constant_refusal_are_faults(user):
    files = kernel_files()
    (ops,) = (path for path in files if path.endswith("_ops.py"))
    write_files(user.cwd, {**files, ops: MISBEHAVING})
    found = by_name(user.json("test", status=1))
    assert found["relu"] == ("crashed", "the process did not end within 300 s")
    assert "number 0 is nan" in found["silu"][1]
    assert found["gelu"] == ("failed", "it refuses every data type; float32: ValueError: never")

    write_files(user.cwd, {ops: "raise ImportError('no luck')"})
    assert "ImportError: no luck" in user("test", status=1).err


def test_a_cuda_build_gets_its_tensors_from_the_driver(user):
    write_files(user.cwd, kernel_files(CUDA_BUILD))
    user.env.update(KHUB_BACKEND="cuda", KHUB_TARGET="nvidia/h100", LD_LIBRARY_PATH=user.home)
    failing = defining(*DRIVER_CALLS.split())
    write_files(user.home, {"libcuda.so.1": library(DRIVER + failing)})
    assert "cannot be put on cuda: cuInit: CUDA_ERROR_NO_DEVICE" in user("test", status=1).err

    write_files(user.home, {"libcuda.so.1": library(DRIVER + failing.replace("42", "0"))})
    found = by_name(user.json("test", status=1))
    assert (found["silu"][0], found["gelu_quick"][0]) == ("passed", "failed")


def test_every_builtin_agrees_with_torch(khub, environments):
    khub.env.update(environments.real("torch").variables)
    write_files(khub.cwd, release_files("acts", ["torch-cpu"], files={"_ops.py": TORCH_KERNEL}))
    found = by_name(khub.json("test"))
    known = khub.json("catalog", "list", "operations")["entries"]
    assert set(found) == {one["name"] for one in known if one["entry"].get("builtin")}
    assert set(found.values()) == {("passed", "float32, float16, bfloat16")}


def test_a_hub_kernel_and_an_installed_one_are_tested_by_name(user, plain_hub, tvm_ffi_example):
    user.use_hub(plain_hub.url, plain_hub.token)("publish", tvm_ffi_example.folder)
    report = user.json("test", tvm_ffi_example.repo, "--trust")
    assert by_name(report)["rms_norm"][0] == "passed" and report["tests"] is None
    user("install", tvm_ffi_example.folder)
    assert user.json("test", "hello-norm", "--offline")["kernel"] == "local/hello-norm"


def test_the_projects_own_tests_run_last(khub, environments, tvm_ffi_example):
    venv = environments.real("apache-tvm-ffi", "numpy", "pytest")
    khub.env.update(venv.variables, KHUB_BACKEND="cpu")
    folder = tvm_ffi_example.folder
    write_files(folder, {"tests/test_more.py": "def test_more(): assert False"})
    result = khub("test", folder, "--json", status=1)
    assert by_name(result.json)["rms_norm"][0] == "passed"
    assert result.json["tests"]["status"] == "failed" and "1 failed, 6 passed" in result.err
    khub("test", folder, "--no-project-tests")


def test_an_unbuilt_kernel_is_not_built_unasked(user):
    user("new", "my-op", "--framework", "tvm-ffi")
    assert "khub build my-op" in user("test", "my-op", status=2).err


@pytest.mark.parametrize("server", ["plain_hub", "registry"])
def test_search_finds_an_operation_by_the_catalog_and_by_metadata(khub, request, server):
    hub = request.getfixturevalue(server)
    add = hub.add if server == "plain_hub" else hub.publish
    cpu, cuda = "torch213-cxx11-cpu-x86_64-linux", "torch213-cxx11-cu130-x86_64-linux"
    for repo, variant, operation in [
        ("kernels-community/rmsnorm", cpu, None),
        ("kernels-community/relu", cpu, None),
        ("acme/fused", cpu, "rms_norm"),
        ("acme/gpu-only", cuda, "rms_norm"),
        ("acme/backward", cpu, "rms_norm_backward"),
    ]:
        declared = {operation: f"{operation}(Tensor x) -> Tensor"} if operation else {}
        metadata = {"khub": {"operations": declared}}
        add(repo, release_files(repo.split("/")[1], [variant], metadata=metadata), branch="v1")
    khub.use_hub(hub.url).env["KHUB_TARGET"] = "cpu,torch=2.13,machine=x86_64"

    def found(*words):
        return [(hit["kernel"], hit["verdict"]) for hit in khub.json("search", *words)["kernels"]]

    assert found("--op", "rms_norm") == [
        ("kernels-community/rmsnorm", "yes"),
        ("acme/fused", "yes"),
        ("acme/gpu-only", "no"),
    ]
    assert found("fused", "--op", "rms_norm") == [("acme/fused", "yes")]
    assert "did you mean `rms_norm`" in khub("search", "--op", "rmsnorm").err
