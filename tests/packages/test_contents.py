"""What the tarballs and wheels hold, need and export."""

import hashlib
import re
import subprocess
import sys
import zipfile

import pytest

from support.cli import ROOT
from support.packages import DEV_CACHE, MACHINES, unpack

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200)]

OF_GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|pthread|rt)\.so\.\d")


@pytest.fixture(scope="module", params=MACHINES)
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def prefix(machine, dist, tmp_path_factory):
    return unpack(dist, tmp_path_factory.mktemp(machine) / "khub", machine)


@pytest.fixture(scope="module")
def binaries(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    found = [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]
    names = {path.name for path in found}
    assert {"khub", "khub-registry", "khub-probe", "khub-backend-cuda.so"} <= names
    assert any(name.startswith("libkhub.so") for name in names)
    return found


def readelf(option, path):
    return subprocess.check_output(["readelf", "--wide", option, path], text=True)


def test_every_binary_needs_glibc_2_28_alone_and_searches_nowhere(binaries):
    for path in binaries:
        dynamic = readelf("--dynamic", path)
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
        assert "libc.so.6" in needed and all(map(OF_GLIBC.fullmatch, needed)), path
        assert "RPATH" not in dynamic and "RUNPATH" not in dynamic, path
        minors = re.findall(r"Name: GLIBC_2\.(\d+)", readelf("--version-info", path))
        assert max(map(int, minors)) <= 28, path


def test_no_binary_exports_a_symbol_of_a_library_that_it_carries(binaries):
    for path in binaries:
        rows = [line.split() for line in readelf("--dyn-syms", path).splitlines()]
        defined = [row[7] for row in rows if len(row) > 7 and row[6].isdigit()]
        exported = [name for name in defined if not name.startswith(".") and "@GLIBC" not in name]
        assert [name for name in exported if not name.lower().startswith("khub_")] == [], path


def test_no_file_names_a_folder_of_the_build_machine(prefix):
    for path in filter(lambda path: path.is_file(), prefix.rglob("*")):
        content = path.read_bytes()
        assert bytes(DEV_CACHE) not in content and bytes(ROOT) + b"/" not in content, path


def test_binaries_suit_the_largest_pages_of_their_cpu(binaries, machine):
    page = 65536 if machine == "aarch64" else 4096
    for path in binaries:
        rows = [line.split() for line in readelf("--segments", path).splitlines()]
        assert {int(row[-1], 16) % page for row in rows if row[:1] == ["LOAD"]} == {0}, path


def test_each_carried_library_has_its_licence_and_none_is_the_gpl(prefix):
    script = "source packaging/portable/pins.sh; echo ${header_libraries[*]} ${source_libraries[*]}"
    pins = subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).split()
    licences = {path.name: path.read_text() for path in prefix.glob("share/doc/khub/licences/*")}
    assert set(licences) == {pin.split("=")[0] for pin in pins} - {"rapidcheck"}
    for name, text in licences.items():
        assert len(text) > 200 and "GNU GENERAL PUBLIC LICENSE" not in text, name


def test_the_wheel_is_small_needs_no_python_and_has_the_tag_that_auditwheel_gives(dist, machine):
    tag = f"manylinux_2_28_{machine}"
    (wheel,) = dist.glob(f"khub-*-py3-none-{tag}.whl")
    assert wheel.stat().st_size < 25_000_000
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = [name for name in archive.namelist() if name.endswith("/METADATA")]
        assert b"\nRequires-" not in archive.read(metadata)
    said = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert f'consistent with the following platform tag: "{tag}"' in " ".join(said.split())


def test_the_checksums_cover_every_package(dist):
    listed = dict(line.split()[::-1] for line in (dist / "SHA256SUMS").read_text().splitlines())
    files = [path for path in dist.iterdir() if path.name != "SHA256SUMS"]
    assert listed == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert "install.sh" in listed
