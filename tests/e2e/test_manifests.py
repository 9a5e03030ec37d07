"""`khub check` and `khub migrate`."""

import pytest
import tomllib

OLD = """\
# Attention, paged.
[general]
name = "paged"
universal = false
cuda-minver = "12"

[torch]
src = ["binding.cpp"]

[kernel.gpu]
backend = "cuda"
depends = ["torch"]  # No CUTLASS.
include = ["gpu"]
src = ["gpu/paged.cu"]
"""


@pytest.fixture
def manifest(khub):
    path = khub.cwd / "build.toml"
    path.write_text(OLD)
    return path


def test_check_reports_the_manifest_and_each_missing_file(khub, manifest):
    report = khub.json("check", "--manifest-only")
    assert (report["edition"], report["name"], report["backends"]) == (2, "paged", ["cuda"])
    assert report["problems"] == []

    (khub.cwd / "binding.cpp").touch()
    report = khub.json("check", status=2)
    assert [problem["message"] for problem in report["problems"]] == [
        "build.toml:14:8: `gpu/paged.cu` does not exist",
        "build.toml:13:12: there is no folder `gpu`",
    ]

    (khub.cwd / "gpu").mkdir()
    (khub.cwd / "gpu" / "paged.cu").touch()
    assert "valid edition 2" in khub("check").out


def test_a_misspelt_key_gets_its_place_and_a_suggestion(khub, manifest):
    manifest.write_text(OLD.replace("include", "inclde"))
    result = khub("check", "--json", status=2)
    assert "build.toml:13:1: unknown key `inclde`" in result.json["error"]["message"]
    assert "did you mean `include`?" in result.json["error"]["hint"]
    assert result.json["problems"][0]["severity"] == "error"


def test_warnings_fail_only_a_strict_check(khub, manifest):
    manifest.write_text(OLD.replace('"paged"', '"paged_attention"'))
    assert "underscores" in khub("check", "--manifest-only").err
    khub("check", "--manifest-only", "--strict", status=2)


def test_a_bad_package_table_or_folder_is_named(khub, manifest):
    (khub.cwd / "khub.toml").write_text('[package]\nrequires = { type = "Knid", value = "cuda" }\n')
    assert "Knid" in khub("check", "--manifest-only", status=2).err
    assert "nowhere" in khub("check", "nowhere", status=2).err


def test_migrate_writes_what_the_released_parser_reads(khub, manifest):
    from kernels import _rust

    assert "--license" in khub("migrate", status=2).err
    planned = khub("migrate", "--license", "MIT", "--dry-run").out
    assert manifest.read_text() == OLD

    for edition in (5, 6, 4):
        khub("migrate", "--license", "MIT", "--edition", edition)
        assert edition != 6 or manifest.read_text() == planned
        assert khub.json("check", "--manifest-only")["edition"] == edition
        assert list(map(str, _rust.Build.open(khub.cwd).general.backends)) == ["cuda"]

    text = manifest.read_text()
    assert "# Attention, paged." in text and "# No CUTLASS." in text
    assert tomllib.loads(text)["general"] == {
        "name": "paged",
        "version": 1,
        "license": "MIT",
        "backends": ["cuda"],
        "cuda": {"minver": "12.0"},
    }
    assert khub.json("migrate", "--edition", 4)["changed"] is False


def test_migrate_refuses_to_lose_a_key(khub, manifest):
    khub("migrate", "--license", "MIT")
    text = manifest.read_text().replace("[torch]\n", '[torch]\nstable-abi = "2.10"\n')
    manifest.write_text(text)
    assert "`torch.stable-abi` needs edition 4" in khub("migrate", "--edition", 3, status=2).err
    assert manifest.read_text() == text


def test_comments_that_cannot_be_carried_over_are_kept_in_a_copy(khub, manifest):
    text = '# Dotted.\ngeneral.name = "ab"\ngeneral.backends = ["cpu"]\n'
    manifest.write_text(text)
    assert "build.toml.orig" in khub("migrate", "--license", "MIT").err
    assert (khub.cwd / "build.toml.orig").read_text() == text
    assert khub.json("check")["edition"] == 6
