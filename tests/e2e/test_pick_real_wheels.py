"""`khub pick` among real torchvision wheels, beside PyPI's CUDA Torch."""

import pytest

from support import real_wheels
from support.wheel_indexes import Wheel, confine_to

NEEDED = ["torchvision==0.29.2", "torchvision==0.25.0", real_wheels.PILLOW]
H100 = ("--target", "nvidia/h100")

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        not all(map(real_wheels.file_of, NEEDED)),
        reason="needs the wheels and the CUDA Torch that `./dev test --full` fetches",
    ),
]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_torchvision_for_this_torch_is_installed_and_loads(
    khub, wheel_sites, tmp_path, installer
):
    site, venv = wheel_sites(), real_wheels.TorchCopy(tmp_path / "venv")
    confine_to(site, khub)
    if installer == "uv":
        with open(venv.path / "pyvenv.cfg", "a") as file:
            file.write("uv = 0.13\n")
    right, old, pillow = (Wheel(f.name, f.read_bytes()) for f in map(real_wheels.file_of, NEEDED))
    site.serves_ranges = True
    index = site.index(right, old, pillow)
    khub.env.update(VIRTUAL_ENV=venv.path, PIP_INDEX_URL=index, UV_DEFAULT_INDEX=index)
    (torch,) = venv.path.glob("lib/*/site-packages/torch-*.dist-info")

    refused = khub("pick", "torchvision<0.29", "--max-downloads", 1, *H100, status=3)
    (found,) = khub.json("pick", "torchvision", "--install", *H100)["wheels"]

    assert "hint: with `torch==2.10.0`" in refused.err
    assert "Passed over" not in refused.err, "its metadata is read by ranges"
    assert (found["sha256"], found["verdict"]) == (right.sha256, "yes")
    assert venv.load_error(real_wheels.TORCHVISION) == ""
    assert list(torch.parent.glob("torch-*.dist-info")) == [torch]
    (record,) = torch.parent.glob("torchvision-*.dist-info/INSTALLER")
    assert record.read_text().strip() == installer
