"""`khub target list|show|kinds|match` and `khub catalog`."""

import json
import platform
from pathlib import Path

MI350X = json.dumps(
    {
        "type": "AMDGPU",
        "value": {
            "type": "And",
            "value": [
                {"type": "Processor", "value": "gfx950"},
                {"type": "CUCount", "value": 256},
                {"type": "PciChipId", "value": 30112},
            ],
        },
    }
)


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def test_show_expands_a_tag_and_probes_no_device(khub, hardware):
    env = hardware.nvidia(["8.0"])
    target = khub.json("target", "show", "nvidia/h100,torch=2.10", env=env)
    assert (target["tag"], target["arch"], target["torch"]) == ("nvidia/h100", "sm_90", "2.10")
    assert target["host"]["machine"] == platform.machine()
    assert not Path(env["FAKE_CUDA_LOG"]).exists()
    assert khub.json("target", "show", "--target", json.dumps(target)) == target
    assert "host.machine      aarch64" in khub("target", "show", "nvidia/gh200").out


def test_a_bad_target_is_exit_2_with_a_json_error(khub):
    error = khub.json("target", "show", "cuda,arhc=sm_90", status=2)["error"]
    assert (error["code"], error["hint"]) == ("invalid_input", "did you mean `arch`?")
    khub("target", "show", status=2)
    khub("target", "show", '{"host":' * 10_000, status=2)


def test_list_has_the_projects_targets_and_the_tags(khub):
    (khub.cwd / "khub.toml").write_text('[targets]\nmine-h100 = "nvidia/h100,torch=2.13"\n')
    listed = {tag["name"]: tag for tag in khub.json("target", "list", "H100")["tags"]}
    assert list(listed) == ["mine-h100", "nvidia/h100", "nvidia/h100-pcie", "nvidia/nvidia-h100"]
    assert (listed["mine-h100"]["source"], listed["nvidia/h100"]["source"]) == (
        "project",
        "preset nvidia",
    )
    assert listed["mine-h100"]["target"]["torch"] == "2.13"


def test_kinds_lists_the_plugins_and_the_options_of_one(khub):
    kinds = {kind["kind"]: kind for kind in khub.json("target", "kinds")["kinds"]}
    assert list(kinds) == ["cpu", "cuda", "metal", "neuron", "rocm", "xpu"]
    assert kinds["cuda"]["variant_token"] == "cu"
    assert "pci_chip_id" in khub("target", "kinds", "rocm").out
    assert "did you mean `rocm`" in khub("target", "kinds", "rcom", status=2).err


def test_match_exits_0_only_for_a_yes(khub):
    assert khub.json("target", "match", MI350X, "--target", "amd/mi355x")["verdict"] == "yes"
    split = khub("target", "match", MI350X, "--target", "amd/mi355x,cu_count=32", status=3)
    assert "CUCount(256), but the target has cu_count=32" in split.out
    assert (
        khub.json("target", "match", MI350X, "--target", "rocm", status=3)["verdict"] == "unproven"
    )
    khub("target", "match", MI350X, "--target", "amd/mi350x", "--target", "nvidia/h100", status=3)
    khub("target", "match", '{"type": "Procesor"}', "--target", "cpu", status=2)


def test_match_takes_files_a_task_and_this_machine(khub, hardware):
    (khub.cwd / "needs.json").write_text(MI350X)
    khub("target", "match", "@needs.json", env=hardware.amd(["gfx950"]))
    khub("target", "match", "@needs.json", env=hardware.amd(["gfx942"]), status=3)
    launch = ["target", "match", '{"type": "LaunchLimits"}', "--target", "cpu", "--task"]
    khub(*launch, '{"workgroup_size": [256], "workgroup_count": [1024, 1024]}')
    too_many = khub(*launch, '{"workgroup_size": [256], "workgroup_count": [4096, 4096]}', status=3)
    assert "4294967296 work items" in too_many.out
    khub(*launch, '{"size": 1}', status=2)


def test_catalogs_of_the_user_the_project_and_the_flag_are_merged(khub):
    config = khub.write_config('catalogs = ["mine.json"]\n')
    write_json(config.with_name("mine.json"), {"targets": {"lab/base": "nvidia/h100,driver=12.8"}})
    (khub.cwd / "khub.toml").write_text('catalogs = ["site.json"]\n')
    write_json(
        khub.cwd / "site.json", {"targets": {"lab/node": {"tag": "lab/base", "os": "linux"}}}
    )
    write_json(khub.cwd / "more.json", {"aliases": {"gelu": "acme/gelu"}, "builtins": ["relu"]})

    assert khub.json("target", "show", "lab/node")["driver"] == "12.8"
    entries = khub.json("catalog", "list", "aliases", "--catalog", "more.json")["entries"]
    assert {entry["name"]: entry["source"] for entry in entries}["gelu"] == "more.json"
    assert len(khub.json("catalog", "check", "more.json")["files"]) == 3


def test_catalog_show_gives_an_entry_or_a_preset(khub):
    (alias,) = khub.json("catalog", "show", "flash-attn")["entries"]
    assert alias["entry"]["kernel"] == "kernels-community/flash-attn2"
    assert "amd/mi300x" in khub("catalog", "show", "amd").out
    assert "did you mean `flash-attn`" in khub("catalog", "show", "flash-atn", status=3).err


def test_catalog_check_names_conflicts_bad_tags_and_bad_files(khub):
    write_json(khub.cwd / "a.json", {"aliases": {"gelu": "acme/gelu"}})
    write_json(khub.cwd / "b.json", {"aliases": {"gelu": "other/gelu"}})
    assert (
        "a.json and b.json disagree" in khub("catalog", "check", "b.json", "a.json", status=2).err
    )

    write_json(khub.cwd / "tags.json", {"targets": {"lab/a": "cuda,arhc=1", "lab/b": "lab/b"}})
    errors = khub("catalog", "check", "tags.json", status=2).err
    assert "`lab/a` of tags.json: a cuda target has no option `arhc`" in errors and "loop" in errors

    (khub.cwd / "cut.json").write_text('{"aliases": {"gelu"')
    assert "cut.json" in khub("catalog", "check", "cut.json", status=2).err
    assert "absent.json" in khub("catalog", "check", "absent.json", status=2).err
