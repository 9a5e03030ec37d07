"""`add`, `remove`, `target add` and `target remove`."""

import pytest

from support.projects import CPU, CPU_BUILD, CUDA_BUILD, EVERYWHERE, H100, MI300X, depends_on


def test_add_makes_a_project_locks_and_installs(project, torch_venv):
    project.release("kernels-community/flash-attn2", version=1)
    commit = project.release("kernels-community/flash-attn2", version=2)

    result = project.json("add", "flash-attn")

    assert project.read() == '[dependencies]\n"kernels-community/flash-attn2" = 2\n'
    assert project.pins() == {"kernels-community/flash-attn2@2": commit}
    assert result["changes"][0]["old"] is None
    assert result["changes"][0]["new"]["commit"] == commit
    assert torch_venv.run("import flash_attn2; print(flash_attn2.VERSION)") == "2"
    project("sync", "--locked")


def test_add_and_remove_keep_comments_and_layout(project):
    project.release("acme/gelu")
    project.release("acme/norm", version=2)
    before = "\ufeff# Ours.\r\n[dependencies]\r\n\t'Acme/Gelu' = \"1\"  # why\r\n"
    before += "\r\n# None.\r\n[hubs]\r\n"
    project.write(before)

    project("add", "acme/norm>=2,<4", "--no-sync")
    assert project.read() == before.replace("why\r\n", 'why\r\n\t"acme/norm" = ">=2,<4"\r\n')
    project("add", "acme/norm@2", "acme/gelu", "--no-sync")
    assert project.read() == before.replace("why\r\n", 'why\r\n\t"acme/norm" = 2\r\n')
    project("remove", "ACME/norm")
    assert project.read() == before
    assert list(project.pins()) == ["acme/gelu@1"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["add", "acme/norm", "acme/missing"], 3),
        (["add", "acme/gelu@7"], 3),
        (["add", "acme/cuda-only@1"], 3),
        (["add", "acme/corrupt"], 5),
        (["add", "stranger/gelu"], 5),
        (["add", "./folder"], 2),
        (["add", "acme/norm", "--alias"], 2),
        (["add", "acme/norm", "--target", "h10", "--no-sync"], 2),
        (["remove", "acme/gelu", "acme/norm"], 2),
        (["target", "add", "a,b", CPU], 2),
        (["target", "add", "gpu", "nvidia/h100,torch=2.13"], 2),
        (["target", "remove", "gpu"], 2),
    ],
)
def test_a_command_that_fails_changes_nothing(project, torch_venv, arguments, status):
    for name in ("acme/gelu", "acme/norm", "stranger/gelu"):
        project.release(name)
    project.hub.trusted.remove("stranger")
    project.release("acme/cuda-only", ["torch-cuda"])
    project.release("acme/corrupt", files={"bad.py": "x = 1\n"})
    project.hub.fail("content", "corrupt", times=None, path="*/bad.py")
    project("add", "acme/gelu")
    before = project.files()

    project(*arguments, status=status)

    assert project.files() == before


def test_a_failed_add_makes_no_project(project):
    project("add", "acme/missing", status=3)
    assert project.files() == {}


def test_add_without_a_version_takes_one_that_runs_here(project, torch_venv):
    project.release("acme/gelu", ["torch-cpu"], version=1)
    project.release("acme/gelu", ["torch-cuda"], version=2)
    assert "`acme/gelu@2` has no build for this machine" in project("add", "acme/gelu").err
    assert '"acme/gelu" = 1' in project.read()


def test_add_needs_no_framework(project):
    project.release("acme/gelu", EVERYWHERE)
    assert "nothing was installed here" in project("add", "acme/gelu").err
    assert list(project.pins()) == ["acme/gelu@1"]


def test_add_writes_where_a_redirect_or_a_lone_main_leads(project):
    project.release("acme/new", version=3)
    redirect = 'kind = "redirect"\ndestination = "acme/new"\n'
    project.hub.add("acme/old", {"kernel-status.toml": redirect}, branch="main")
    project.hub.add("acme/young", {"build/torch-cpu/__init__.py": ""}, branch="main")
    project("add", "acme/old", "acme/young", "--no-sync")
    assert (
        project.read() == '[dependencies]\n"acme/new" = 3\n"acme/young" = { revision = "main" }\n'
    )


def test_add_records_a_hub_that_the_project_names(project):
    project.release("acme/gelu")
    project.write(f'[hubs]\ncorp = "{project.hub.url}"\n[trust]\npublishers = ["acme"]\n')
    project.env["HF_ENDPOINT"] = "http://127.0.0.1:1"
    project("add", "acme/gelu", "--hub", "corp", "--no-sync")
    assert '"acme/gelu" = { version = 1, hub = "corp" }' in project.read()
    assert project.hub.url not in project.read("khub.lock")
    assert project.synced("--target", CPU) == [("acme/gelu", "torch-universal")]
    assert project.stored() == []  # A hub that only the project names has its own cache root.


def test_remove_unlinks_only_what_no_one_else_wants(project, torch_venv):
    project.release("acme/util")
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project.release("acme/norm")
    project("add", "acme/gelu", "acme/norm")
    project("install", "acme/norm")

    assert project.json("remove", "acme/gelu", "acme/norm")["unlinked"] == ["gelu", "util"]

    assert project.pins() == {}
    assert torch_venv.try_run("import gelu").returncode == 1
    torch_venv.run("import norm")


def test_a_dependency_can_be_limited_to_targets(project):
    project.release("acme/gelu", {CUDA_BUILD: ["9.0"]})
    project("target", "add", "h100", H100)
    project("target", "add", "mi300x", MI300X)
    assert "has no build for mi300x" in project("add", "acme/gelu", status=3).err

    project("add", "acme/gelu", "--target", "h100")
    assert '"acme/gelu" = { version = 1, targets = ["h100"] }' in project.read()

    assert "is limited to the target `h100`" in project("target", "remove", "h100", status=2).err
    project("target", "add", "h200", "nvidia/h200,torch=2.13,cuda=13.0")
    project("add", "acme/gelu", "--target", "h200")
    project("target", "remove", "H100")
    assert '"acme/gelu" = { version = 1, targets = ["h200"] }' in project.read()
    assert "h100" not in project.read() + project.read("khub.lock")


def test_a_target_from_a_file_is_written_out_or_watched(project):
    project.release("acme/gelu", [CPU_BUILD])
    project.write('{"kind": "cpu", "torch": "2.13"}', "node.json")
    project("target", "add", "node", "@node.json")
    assert 'node = { kind = "cpu", torch = "2.13" }' in project.read()

    project.depend({"acme/gelu": 1}, node="@node.json")
    project("lock")
    project("lock", "--check")
    project.write('{"kind": "cpu", "torch": "2.12"}', "node.json")
    assert "the target `node` was changed" in project("lock", "--check", status=6).err


def test_pyproject_is_edited_in_place(project):
    project.release("acme/gelu")
    project.release("acme/norm")
    before = '[project]\nname = "app"\n\n[tool.kernels.dependencies]\n\n[tool.ruff]\n'
    project.write(before, "pyproject.toml")
    (project.cwd / "pyproject.toml").chmod(0o640)
    (project.cwd / "src").mkdir()

    project("add", "acme/gelu", "acme/norm>=1", "--no-sync", cwd=project.cwd / "src")

    assert sorted(project.files()) == ["khub.lock", "pyproject.toml"]
    assert project.read("pyproject.toml") == (
        before.replace("dependencies]\n", 'dependencies]\n"acme/gelu" = 1\n')
        + '\n[tool.khub.dependencies]\n"acme/norm" = ">=1"\n'
    )
    assert (project.cwd / "pyproject.toml").stat().st_mode & 0o777 == 0o640


def test_adds_at_the_same_time_all_land(project):
    names = [f"acme/k{number}" for number in range(4)]
    for name in names:
        project.release(name)
    runs = [project.start("add", name, "--no-sync") for name in names]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0] * 4
    assert sorted(project.pins()) == [f"{name}@1" for name in names]
    project("lock", "--check")


@pytest.mark.parametrize("command", ["remove", "update"])
def test_a_name_without_its_owner_is_pointed_to_the_dependency(project, command):
    project.release("acme/gelu")
    project("add", "acme/gelu", "--no-sync")
    assert "did you mean `acme/gelu`?" in project(command, "gelu", status=2).err


def test_a_pyproject_in_toml_1_1_is_edited_only_where_it_must_be(project):
    project.release("acme/gelu")
    before = (
        '[tool.other]\nstyle = {\n    bold = "\\e[1m\\x21", # ours\n    at = 07:32,\n}\n'
        "[tool.khub]\ndependencies = {\n    # Kernels.\n}\n"
    )
    project.write(before, "pyproject.toml")
    project("add", "acme/gelu", "--no-sync")
    assert project.read("pyproject.toml") == before.replace("ls.\n", 'ls.\n    "acme/gelu" = 1,\n')
    project("remove", "acme/gelu")
    assert project.read("pyproject.toml") == before


def save_meanwhile(project, text, name):
    """Writes the file when the hub is next asked for refs, as someone in an editor might."""

    def save(_request, answer):
        project.write(text, name)
        return answer()

    project.hub.fail("refs", save)


@pytest.mark.parametrize("name", ["khub.toml", "pyproject.toml"])
def test_what_is_saved_during_an_add_stays(project, name):
    project.release("acme/gelu")
    text = "[dependencies]\n" if name == "khub.toml" else "[tool.khub.dependencies]\n"
    project.write(text, name)
    save_meanwhile(project, "# Meanwhile.\n" + text, name)
    project("add", "acme/gelu", "--no-sync")
    assert project.read(name) == "# Meanwhile.\n" + text + '"acme/gelu" = 1\n'
    project("lock", "--check")


@pytest.mark.parametrize(
    "arguments",
    [["add", "acme/other", "--no-sync"], ["remove", "acme/norm"], ["target", "add", "cpu", CPU]],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("khub.toml", '[dependencies]\n"acme/gelu" = 2\n'),
        ("pyproject.toml", '[tool.kernels.dependencies]\n"acme/new" = 1\n'),
    ],
)
def test_nothing_is_saved_over_a_project_that_changed_meanwhile(project, arguments, name, text):
    for repo in ("acme/gelu", "acme/norm", "acme/other"):
        project.release(repo)
    project.depend({"acme/gelu": 1, "acme/norm": 1})
    before = project.files()
    save_meanwhile(project, text, name)
    assert f"{name}` was changed while khub ran" in project(*arguments, status=1).err
    assert project.files() == {**before, name: text.encode()}
