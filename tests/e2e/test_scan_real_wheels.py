"""`khub scan` beside real loads, with PyPI's CUDA Torch and real wheels."""

import json

import pytest

from support import real_wheels
from support.native_packages import scan, verdicts

H100 = ("--target", "nvidia/h100")
TESTED = [wheel for wheel in real_wheels.WHEELS if wheel.is_tested]
OPEN_EACH = """
import json, sys, torch
def fails(path):
    if (child := os.fork()) == 0:
        try:
            ctypes.CDLL(path)
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 1 << 8
site = os.path.dirname(torch.__path__[0])
print(json.dumps([path for path in json.load(sys.stdin) if fails(os.path.join(site, path))]))
"""

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        not all(real_wheels.file_of(wheel.requirement) for wheel in TESTED),
        reason="needs the wheels and the CUDA Torch that `./dev test --full` fetches",
    ),
]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return real_wheels.TorchCopy(tmp_path_factory.mktemp("scan") / "venv")


def test_a_healthy_environment_is_yes_although_some_of_its_libraries_fail(khub, venv):
    found = scan(khub, venv.path, *H100)

    assert set(verdicts(found).values()) == {"yes"}
    assert {"torch", "triton", "numpy", "nvidia-cublas"} <= set(found)


def test_each_library_that_the_loader_refuses_is_known_and_no_other_is_no(khub, venv, hardware):
    found = scan(khub, venv.path, env=hardware.none())
    libraries = {each["path"]: each for package in found.values() for each in package["libraries"]}

    code = real_wheels.PRELUDE + OPEN_EACH
    refused = set(json.loads(khub.run(venv.python, "-c", code, stdin=json.dumps([*libraries])).out))

    assert "no" not in verdicts(found).values()
    assert len(refused) >= 10
    assert {libraries[path]["verdict"] for path in refused} <= {"no", "unproven"}
    assert {path for path, each in libraries.items() if each["verdict"] == "no"} <= refused


@pytest.mark.parametrize(
    ("target", "words"), [("cuda,arch=sm_61", "sm_61"), ("nvidia/h100,driver=12.8", "CUDA 13")]
)
def test_torch_is_no_for_an_old_gpu_or_driver(khub, venv, target, words):
    torch = scan(khub, venv.path, "--target", target)["torch"]

    assert torch["verdict"] == "no"
    assert words in torch["reasons"][0]


@pytest.mark.parametrize("wheel", TESTED, ids=lambda wheel: wheel.requirement)
def test_the_verdict_on_a_wheel_agrees_with_a_real_load(khub, venv, wheel):
    file = real_wheels.file_of(wheel.requirement)
    ((name, alone),) = verdicts(scan(khub, file, "--python", venv.path, *H100)).items()
    venv.install(wheel.requirement, *wheel.needs)
    try:
        installed = scan(khub, venv.path, *H100)[name]
        error = venv.load_error(wheel.load)
    finally:
        venv.uninstall(wheel.requirement, *wheel.needs)

    assert alone == installed["verdict"] == ("no" if error else "yes"), (installed, error)
