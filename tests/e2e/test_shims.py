"""Which Python is behind a version manager's `python3`."""

import shutil

import pytest

# The lines of pyenv's shim that matter. There is no pyenv behind it, so running it would fail.
SHIM = """#!/bin/sh
program="${{0##*/}}"
export PYENV_ROOT="{root}"
exec "{root}/libexec/pyenv" exec "$program" "$@"
"""


def python_of(khub, *arguments, **options):
    report = khub.json("doctor", "--offline", *arguments, status=None, **options)
    (found,) = [one for one in report["findings"] if one["subject"] == "python"]
    return found["value"].rpartition(", ")[2]


@pytest.fixture
def root(khub):
    root = khub.home / ".pyenv"
    (root / "shims").mkdir(parents=True)
    khub.env["PATH"] = f"{root}/shims:/usr/bin"
    return root


def test_pyenvs_choice_is_read_and_its_shim_never_run(khub, environments, root):
    (root / "shims" / "python3").write_text(SHIM.format(root=root))
    (root / "shims" / "python3").chmod(0o755)
    names = ("3.12.9", "3.12.10", "work")
    pythons = {
        name: f"{environments.empty(root / 'versions' / name).path}/bin/python3" for name in names
    }
    (root / "versions" / "2.7.18").mkdir()

    assert python_of(khub) == "/usr/bin/python3"
    (root / "version").write_text("3.12\n")
    assert python_of(khub) == pythons["3.12.10"]
    (khub.cwd / ".python-version").write_text("# ours\r\n2.7.18\r\nwork\r\n")
    (khub.cwd / "below").mkdir()
    assert python_of(khub, "-C", "below") == pythons["work"]
    assert python_of(khub, env={"PYENV_VERSION": "3.12.9:work"}) == pythons["3.12.9"]
    assert python_of(khub, env={"PYENV_VERSION": "system"}) == "/usr/bin/python3"
    said = khub("list", env={"PYENV_VERSION": "3.99"}, status=2).err
    assert "does not start a Python interpreter" in said


def test_a_shim_that_is_a_program_is_asked(khub, root):
    source = "#include <unistd.h>\nint main(int, char** v) { execv(*v = P, v); }"
    define = '-DP=(char*)"/usr/bin/python3"'
    compiler = shutil.which("c++")
    khub.run(compiler, define, "-x", "c++", "-", "-o", root / "manager", stdin=source)
    (root / "shims" / "python3").symlink_to(root / "manager")
    assert python_of(khub) == "/usr/bin/python3"
