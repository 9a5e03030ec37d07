"""The packages, each installed far from the checkout and used for the main job."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from support.builds import release_files, write_files
from support.cli import BUILD, ROOT


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/package", BUILD, sys.executable, folder], check=True)
    return folder


def publish_install_and_import(khub, program, venv):
    """Returns the libraries and plugins that khub and its registry loaded."""
    venv.add_torch()
    log = khub.home / "loader"
    khub.env |= {**venv.variables, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(log)}
    data = khub.home / "registry"
    command = [program, "serve", data, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=khub.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            khub.use_hub(url, (data / "admin-token").read_text().strip())
            source = write_files(khub.home / "gelu", release_files("gelu", ["torch-cpu"]))
            khub.run(program, "publish", source, "--repo-id", "acme/gelu")
            khub.run(program, "install", "acme/gelu")
            assert venv.run("import gelu; print(gelu.VERSION)") == "1"
            khub.run(program, "add", "acme/gelu")
            khub.run(program, "bundle", "create", "-o", "kernels.tar.zst")
        finally:
            server.terminate()
    code = "import khub; print(khub.load('gelu').VERSION, khub.__file__)"
    version, module = khub.run(
        program, "run", "python", "-c", code, env={"LD_DEBUG": None}
    ).out.split()
    assert version == "1"

    logs = "".join(path.read_text() for path in khub.home.glob("loader.*"))
    loaded = set(re.findall(r"calling init: (\S+)", logs))
    assert any("khub-backend-cpu" in path for path in loaded)
    for gone in (BUILD, ROOT):
        assert f"{gone}/" not in logs + module
    return loaded


def assert_carries_its_libraries(loaded, prefix):
    """Only glibc, and what a system with libcurl may have in a newer version, is from outside."""
    (curl,) = {path for path in loaded if "/libcurl.so" in path}
    of_glibc = re.compile(r"/(ld-linux|libc\.|libm\.|libresolv\.|libnss_)")
    carried = {path.name for path in (prefix / "lib/khub/fallback").iterdir()}
    of_curl = subprocess.check_output(["ldd", curl], text=True)
    for path in loaded - {curl}:
        name = path.rpartition("/")[2]
        is_inside = path.startswith(f"{prefix}/")
        assert is_inside or of_glibc.search(path) or name in carried or name in of_curl, path


@pytest.mark.full
def test_the_tarball_works_anywhere_and_through_symlinks(khub, dist, environments, tmp_path):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    prefix = next((tmp_path / "unpacked").iterdir()).rename(tmp_path / "moved")
    (tmp_path / "khub").symlink_to(prefix / "bin/khub")
    loaded = publish_install_and_import(khub, tmp_path / "khub", environments.empty())
    assert_carries_its_libraries(loaded, prefix)


@pytest.mark.full
def test_the_wheel_has_the_programs_and_the_typed_module(khub, dist, environments):
    wheel, venv = next(dist.glob("*.whl")), environments.empty()
    khub.run(sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-index", wheel)
    loaded = publish_install_and_import(khub, venv.path / "bin/khub", venv)
    assert_carries_its_libraries(loaded, venv.path)
    assert venv.run("import khub; print(khub.load('acme/gelu').VERSION)") == "1"
    assert (venv.site / "khub/py.typed").exists()

    floor = re.search(r"manylinux_2_(\d+)", wheel.name)[1]
    assert f"glibc 2.{floor} or newer" in (ROOT / "docs/installing.md").read_text()


@pytest.mark.full
def test_the_debian_package_works_and_names_what_it_needs(khub, dist, environments, tmp_path):
    package, root = next(dist.glob("*.deb")), tmp_path / "root"
    khub.run("dpkg-deb", "--extract", package, root)
    publish_install_and_import(khub, root / "usr/bin/khub", environments.empty())
    depends = khub.run("dpkg-deb", "--field", package, "Depends").out
    assert all(name in depends for name in ("libarchive13", "libcurl4", "libssl3", "libc6"))
    for file in ("lib/python3/dist-packages/khub/__init__.py", "share/man/man1/khub.1"):
        assert (root / "usr" / file).is_file()


def test_a_build_by_pip_names_all_the_libraries_that_it_lacks(khub):
    hook = ROOT / "packaging/wheel/from_source.cmake"
    assert str(hook.relative_to(ROOT)) in (ROOT / "pyproject.toml").read_text()
    project = "cmake_minimum_required(VERSION 3.25)\nproject(khub LANGUAGES C)\n"
    write_files(khub.cwd, {"CMakeLists.txt": project, "sysroot/usr/include/zlib.h": ""})
    configure = ["cmake", "-GNinja", "-Bout", f"-DCMAKE_PROJECT_khub_INCLUDE={hook}"]
    khub.run(*configure)

    bare = [
        f"-DCMAKE_FIND_ROOT_PATH={khub.cwd}/sysroot",
        "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
    ]
    said = khub.run(*configure, *bare, status=1).err
    packages = set(re.search(r"sudo apt install (.*)", said)[1].split())
    assert {"libcli11-dev", "libpq-dev"} <= packages and "zlib1g-dev" not in packages
    assert packages <= set((ROOT / "dev").read_text().split())


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_pip_builds_and_installs_from_a_git_url(khub, environments, tmp_path):
    clone, venv = tmp_path / "clone", environments.empty()
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    # With the user's own variables: pip has to fetch the build backend.
    pip = [sys.executable, "-m", "pip", "--python", venv.python]
    # With the folder, compiler and flags of `./dev build`, ccache already has most files.
    options = ["--no-cache-dir", "-Cbuild-dir=build", "-Ccmake.define.KHUB_WARNINGS_AS_ERRORS=ON"]
    env = {"CXX": "c++", **os.environ}
    subprocess.run([*pip, "install", *options, f"git+file://{clone}"], env=env, check=True)
    shutil.rmtree(clone)
    publish_install_and_import(khub, venv.path / "bin/khub", venv)
    assert venv.run("import khub; print(khub.load('acme/gelu').VERSION)") == "1"
