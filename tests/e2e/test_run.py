"""`khub run` as a way to start a command; tests/interop has it with the `kernels` package."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from support.builds import release_files
from support.oversized_inputs import dependency_tree


@pytest.fixture
def venv(khub, plain_hub, environments):
    """A project that depends on `acme/gelu`, with a `.venv` that is not activated."""
    for name in ("gelu", "json", "other"):
        plain_hub.add(f"acme/{name}", release_files(name, ["torch-cpu"]))
    khub.use_hub(plain_hub.url)
    (khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    return environments.empty(khub.cwd / ".venv").add_torch()


def test_run_syncs_and_starts_the_environments_python(khub, venv):
    code = "import gelu, sys; print(gelu.VERSION, sys.prefix, input(), *sys.argv[1:])"
    result = khub("run", "--", "python", "-c", code, "--json", "--", "-q", stdin="typed\n")
    assert result.out == f"1 {venv.path} typed --json -- -q\n"


def test_run_becomes_the_command(khub, venv):
    process = khub.start("run", "sh", "-c", "echo $$; exit 42")
    assert process.communicate()[0] == f"{process.pid}\n"
    assert process.returncode == 42


@pytest.mark.parametrize("flags", [[], ["--record"]])
def test_a_command_that_cannot_start_has_a_shells_status(khub, venv, flags):
    done = khub("run", *flags, "no-such-program", status=127)
    error, _, hint = done.err.splitlines()[-3:]
    assert error.startswith("error: cannot run `no-such-program`")
    assert hint.startswith("hint: install it")
    error = khub("run", "--json", *flags, "./khub.toml", status=126).json["error"]
    assert "khub.toml" in error["message"]


def test_nothing_is_started_without_a_command_a_project_or_a_current_lock(khub, venv, tmp_path):
    assert "khub run -- " in khub("run", status=2).err
    assert khub("run", "echo", "started", cwd=tmp_path, status=2).out == ""
    assert khub("run", "--locked", "echo", "started", status=6).out == ""
    khub("run", "--strict", "--record", "true", status=2)


def test_the_users_sitecustomize_still_runs_once(khub, venv, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')\nvalue = 7\n")
    code = "import sitecustomize; print(sitecustomize.value)"
    assert khub("run", "python", "-c", code, env={"PYTHONPATH": tmp_path}).out == "mine\n7\n"


def test_a_projects_own_kernels_package_is_left_alone(khub, venv):
    (khub.cwd / "kernels.py").write_text("def get_kernel(name): return name\n")
    code = "import kernels; print(kernels.get_kernel('mine'))"
    assert khub("run", "--strict", "python", "-c", code).out == "mine\n"


def test_load_reaches_a_locked_kernel_that_cannot_be_linked(khub, venv):
    khub("add", "acme/json")
    code = "import gelu, khub; print(khub.load('json').VERSION, khub.load('gelu') is gelu)"
    assert khub("run", "python", "-c", code).out == "1 True\n"


def test_load_knows_the_catalogs_name_for_a_locked_kernel(khub, plain_hub, venv):
    plain_hub.add("kernels-community/flash-attn2", release_files("flash-attn2", ["torch-cpu"]))
    khub("add", "flash-attn", "--no-link")
    code = "import khub; print(khub.load('flash-attn').VERSION)"
    assert khub("run", "--no-link", "python", "-c", code).out == "1\n"


def test_a_plan_too_long_for_a_variable_goes_through_a_file(khub, plain_hub, venv):
    dependency_tree(250)(khub, plain_hub)
    code = "import khub, os; print(khub.load('acme/n249').VERSION, os.environ['KHUB_RUN_PLAN'])"
    run = ("run", "--no-link", "--strict", "python", "-c", code)

    version, _, variable = khub(*run).out.partition(" ")

    file = Path(json.loads(variable)["file"])
    assert version == "1" and file.stat().st_size > 128 << 10
    written = file.stat().st_mtime_ns
    assert khub(*run).out == f"1 {variable}" and file.stat().st_mtime_ns == written
    assert khub("run", "--no-link", "--record", "python", "-c", code).out.startswith("1 ")
    assert list(file.parent.iterdir()) == [file]

    shutil.rmtree(file.parent)
    file.parent.write_text("in the way")
    assert "XDG_CACHE_HOME" in khub(*run, status=1).err


def test_copies_serve_without_the_cache_wherever_that_is_said_to_be(khub, plain_hub, venv):
    metadata = {"kernel-depends": [{"repo-id": "acme/gelu", "version": 1}]}
    plain_hub.add("acme/top", release_files("top", ["torch-cpu"], metadata=metadata))
    khub("sync", "--link-mode", "copy")
    shutil.rmtree(khub.cache)
    khub.env["HF_HUB_CACHE"] = str(khub.home / "elsewhere")
    program = ["python", "-c", "import khub; print(khub.load('gelu').__file__)"]
    assert khub("run", "--offline", "--strict", *program).out.startswith(str(venv.links))

    khub("add", "acme/top")
    assert venv.run("import top; print(top.VERSION)") == "1"
    assert khub("run", "--link-mode", "cache", *program).out.startswith(str(khub.cache))


def test_strict_refuses_a_link_that_is_not_locked_and_record_adds_it(khub, venv):
    khub("install", "acme/other")
    program = ["python", "-c", "import gelu, other"]
    khub("run", *program)
    assert "khub add acme/other@1" in khub("run", "--strict", *program, status=1).err
    khub("run", "--record", *program)
    khub("run", "--strict", "--locked", *program)


def test_record_passes_on_a_signal_and_still_records(khub, venv):
    khub("install", "acme/other")
    code = "import other, time; print('up', flush=True); time.sleep(600)"
    process = khub.start("run", "--record", "python", "-c", code)
    assert process.stdout.readline() == "up\n"
    process.terminate()
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert "acme/other" in (khub.cwd / "khub.toml").read_text()
