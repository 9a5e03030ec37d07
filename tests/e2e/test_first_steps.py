"""Slips that someone new to khub makes, and what khub says of them."""

from support.examples import copy_example
from support.terminal import Terminal


def test_a_build_that_lags_behind_its_sources_is_named(khub, environments):
    folder = copy_example("hello-relu", khub.cwd)
    khub.env["KHUB_PYTHON"] = environments.real("torch").path
    khub("build", folder)
    assert "sources have changed" not in khub("check", folder).err
    (source,) = folder.glob("torch-ext/*/__init__.py")
    source.write_text(source.read_text() + "FIXED = True\n")

    problems = khub.json("check", folder)["problems"]
    assert "torch-cpu" in [one["variant"] for one in problems if one["rule"] == "sources"]
    assert "sources have changed" in khub("test", folder, status=None).err

    khub("build", folder)
    khub("check", folder, "--strict")

    source.unlink()
    assert "sources have changed" in khub("check", folder).err


def test_an_upgrade_names_both_commits(user):
    first = user.offer("acme/gelu")
    assert "commit" not in user.khub("install", "acme/gelu").out
    second = user.offer("acme/gelu", files={"more.py": ""})
    said = user.khub("install", "acme/gelu", "--upgrade").out
    assert f"commit {first[:10]} -> {second[:10]}" in said
    assert "commit" not in user.khub("install", "acme/gelu", "--upgrade").out


def test_without_a_gpu_a_test_points_to_the_cpu_build(khub, environments, hardware):
    folder = copy_example("hello-relu", khub.cwd)
    venv = environments.with_torch("2.13.0+cu130", cuda="13.0")
    khub.env.update(hardware.none(), KHUB_PYTHON=venv.path)
    khub("build", folder)
    assert "`--backend cpu`" in khub("test", folder, status=None).err
    assert "No GPU" not in khub("test", folder, "--backend", "cpu", status=None).err


def test_a_key_that_colleagues_lack_is_pointed_out(project, author):
    key, public, _ = author.new_key("acme")
    author.build().publish("--key", key)
    signers = f'[trust]\nsigners = [{{ kernels = "acme/*", key = "{public}" }}]\n'
    config = project.write_config(signers)
    project.write('[dependencies]\n"acme/gelu" = 1\n')
    assert "Only your own config has the key" in project("lock").err

    config.unlink()
    assert "get its `.pub` file" in project("sync", "--locked", status=5).err

    (project.cwd / "khub.lock").unlink()
    project.write(f'[dependencies]\n"acme/gelu" = 1\n{signers}')
    assert "your own config" not in project("lock").err


def test_git_leaves_a_new_kernels_private_key_alone(khub):
    khub("new", "acme/gate")
    folder = khub.cwd / "gate"
    khub("key", "generate", "keys/acme", cwd=folder)
    khub.run("git", "init", cwd=folder)
    untracked = khub.run("git", "status", "--short", "--untracked-files", cwd=folder).out
    assert "keys/acme.pub" in untracked and "acme.key" not in untracked


def test_a_person_but_no_script_hears_how_to_upgrade(user):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    assert user.khub("install", "acme/gelu").err == ""
    with Terminal(user.khub, "install", "acme/gelu") as terminal:
        assert terminal.wait() == 0
    assert b"--upgrade" in terminal.shown
