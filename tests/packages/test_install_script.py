"""`install.sh`, with tarballs of this build."""

import functools
import hashlib
import http.server
import platform
import shutil
import subprocess
import threading

import pytest

from support.builds import write_files
from support.cli import BUILD, ROOT

NAME = f"khub-0.10.0-{platform.machine()}-linux.tar.gz"


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball") / "khub"
    install = ["cmake", "--install", BUILD, "--prefix", folder, "--strip"]
    subprocess.run(install, check=True, capture_output=True)
    subprocess.run(["tar", "-Igzip -1", "-cf", NAME, "khub"], cwd=folder.parent, check=True)
    return folder


def list_sums(folder, line="{sum}  {name}\n"):
    sums = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("*.gz")
    }
    text = "".join(line.format(sum=sums[name], name=name) for name in sorted(sums))
    write_files(folder, {"SHA256SUMS": text})


@pytest.fixture
def release(installation, tmp_path):
    """Beside the right tarball are an older one and another CPU's, both useless."""
    others = [NAME.replace("0.10.0", "0.9.0"), "khub-1.0.0-s390x-linux.tar.gz"]
    folder = write_files(tmp_path / "a release", dict.fromkeys(others, "not a tarball"))
    shutil.copy(installation.parent / NAME, folder)
    list_sums(folder)
    return folder


def install(khub, *arguments, **options):
    return khub.run("sh", ROOT / "install.sh", *arguments, **options)


def assert_works(khub, prefix):
    answer = khub.run(prefix / "bin/khub", "target", "probe", "--json").json
    assert answer["targets"][-1]["kind"] == "cpu"
    assert (prefix / "share/man/man1/khub.1").is_file()


def change_bytes(release):
    """gzip allows empty members, so the tarball stays good but gets another checksum."""
    with open(release / NAME, "ab") as tarball:
        tarball.write(subprocess.check_output(["gzip"], input=b""))


def test_a_folder_gives_this_cpus_newest_tarball_in_the_users_home(khub, release):
    assert "to PATH" in install(khub, release).out
    assert_works(khub, khub.home / ".local")


def test_a_url_works_when_the_script_is_piped_to_sh(khub, release):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url, script = f"http://127.0.0.1:{server.server_port}", (ROOT / "install.sh").read_text()
        try:
            khub.run("sh", "-s", f"{url}/", "--prefix", "my tools", stdin=script)
            install(khub, f"{url}/{NAME}", "--prefix=second")
            assert "SHA256SUMS" in install(khub, f"{url}/absent", status=1).err
        finally:
            server.shutdown()
    assert_works(khub, khub.cwd / "my tools")
    assert_works(khub, khub.cwd / "second")


@pytest.mark.parametrize("line", ["{sum} *{name}\r\n", "{sum}  ./{name}\n"])
def test_checksums_are_read_as_other_tools_write_them(khub, release, line):
    list_sums(release, line)
    install(khub, release)


def test_a_wrong_checksum_leaves_the_installed_khub_as_it_was(khub, release):
    install(khub, release)
    before = sorted((khub.home / ".local").rglob("*"))
    change_bytes(release)
    assert "SHA-256" in install(khub, release, status=1).err
    assert "SHA-256" in install(khub, release / NAME, "--sha256", "0" * 64, status=1).err
    assert sorted((khub.home / ".local").rglob("*")) == before

    (release / "SHA256SUMS").unlink()
    assert "--sha256" in install(khub, release / NAME, status=1).err
    right = hashlib.sha256((release / NAME).read_bytes()).hexdigest()
    install(khub, release / NAME, "--sha256", right.upper())


def test_an_upgrade_keeps_only_the_version_that_may_still_be_running(khub, release):
    programs = []
    for _ in range(3):
        change_bytes(release)
        list_sums(release)
        install(khub, release)
        programs.append((khub.home / ".local/bin/khub").resolve())
    install(khub, release)
    assert [program.exists() for program in programs] == [False, True, True]
    assert_works(khub, khub.home / ".local")


def test_another_installations_khub_is_not_replaced(khub, release):
    write_files(khub.home, {".local/bin/khub": "pip's"})
    assert "another installation" in install(khub, release, status=1).err
    assert (khub.home / ".local/bin/khub").read_text() == "pip's"


def test_a_khub_that_does_not_start_is_not_installed(khub, release):
    write_files(khub.cwd, {"khub/bin/khub": "#!/absent/loader\n"})
    khub.run("tar", "-czf", release / NAME, "khub")
    list_sums(release)
    assert "glibc 2.28" in install(khub, release, status=1).err
    assert not (khub.home / ".local/bin").exists()
