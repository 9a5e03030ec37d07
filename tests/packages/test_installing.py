"""The packages, each installed far from the checkout and used for the main job."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.builds import release_files, write_files
from support.cli import BUILD, ROOT
from support.packages import DEV_CACHE, unpack

UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def wheel(dist):
    return next(dist.glob(f"*_{platform.machine()}.whl"))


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

    # Each process has a log. What Python loads, where khub starts it, is Python's matter.
    texts = [path.read_text() for path in khub.home.glob("loader.*")]
    logs = "".join(
        text for text in texts if not re.search(r"transferring control: \S*python", text)
    )
    loaded = set(re.findall(r"calling init: (\S+)", logs))
    assert any("khub-backend-cpu" in path for path in loaded)
    for gone in (BUILD, ROOT):
        assert f"{gone}/" not in logs + module
    return loaded


def assert_only_glibc_is_from_outside(loaded, prefix):
    of_glibc = re.compile(r"/(ld-linux|libc\.|libm\.|libdl\.|libpthread\.|librt\.|libnss_)")
    assert [path for path in loaded if f"{prefix}/" not in path and not of_glibc.search(path)] == []


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_the_tarball_works_anywhere_and_through_symlinks(khub, dist, environments, tmp_path):
    prefix = unpack(dist, tmp_path / "moved")
    (tmp_path / "khub").symlink_to(prefix / "bin/khub")
    loaded = publish_install_and_import(khub, tmp_path / "khub", environments.empty())
    assert_only_glibc_is_from_outside(loaded, prefix)


@pytest.mark.full
def test_pip_installs_the_programs_and_the_typed_module(khub, wheel, environments):
    venv = environments.empty()
    khub.run(sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-index", wheel)
    loaded = publish_install_and_import(khub, venv.path / "bin/khub", venv)
    assert_only_glibc_is_from_outside(loaded, venv.path)
    assert venv.run("import khub; print(khub.load('acme/gelu').VERSION)") == "1"
    assert (venv.site / "khub/py.typed").exists()


@pytest.fixture
def uv_user(khub):
    khub.env |= {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1", "UV_PYTHON": sys.executable}
    return khub


@pytest.mark.full
def test_uv_installs_it_as_a_tool(uv_user, wheel, environments):
    uv_user.run(UV, "tool", "install", "--no-index", wheel)
    publish_install_and_import(uv_user, uv_user.home / ".local/bin/khub", environments.empty())


@pytest.mark.full
def test_under_uvx_kernels_go_to_the_users_environment(uv_user, wheel, environments, plain_hub):
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"]))
    uvx = [UV.with_name("uvx"), "--no-index", "--from", wheel, "khub"]
    # As in a container image, only `PATH` names the environment.
    venv = environments.with_torch("2.13.0")
    uv_user.use_hub(plain_hub.url).run(
        *uvx, "install", "acme/gelu", env={"PATH": venv.variables["PATH"]}
    )
    assert venv.run("import gelu; print(gelu.VERSION)") == "1"


@pytest.mark.full
def test_an_old_python_takes_the_wheel_and_is_told_why_it_gets_no_link(khub, wheel, plain_hub):
    plain_hub.add("acme/gelu", release_files("gelu", ["torch-cpu"]))
    python, venv = DEV_CACHE / "pythons/old/bin/python", khub.cwd / ".venv"
    khub.run(python, "-m", "venv", "--without-pip", venv)
    khub.run(python, "-m", "pip", "install", "--no-index", "--prefix", venv, wheel)
    version = {"torch/__init__.py": "", "torch/version.py": "__version__ = '1.10.2'\ncuda = None\n"}
    write_files(venv / "lib/python3.6/site-packages", version)
    said = khub.use_hub(plain_hub.url).run(venv / "bin/khub", "install", "acme/gelu").err
    assert "links need Python 3.9 or newer" in said and "has 3.6" in said
    assert not list(venv.rglob("gelu"))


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
