"""The released `hf` command and `huggingface_hub`, against `khub serve`."""

import random
import sys
from pathlib import Path

import pytest
from huggingface_hub import CommitOperationAdd, CommitOperationCopy, HfApi, errors, lfs
from huggingface_hub.utils import build_hf_headers

from support.builds import release_files, write_files

HF = Path(sys.executable).with_name("hf")
FILES = {
    "README.md": b"---\nlicense: mit\n---\n# Tiny\n",
    "config.json": b"{}",
    "empty": b"",
    "a b+#%.txt": "caf\u00e9\n".encode(),
    "weights/model.bin": random.Random(1).randbytes(700_000),
}


def read_files(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and ".cache" not in path.relative_to(folder).parts
    }


@pytest.fixture
def hf(khub, registry):
    khub.use_hub(registry.url, registry.token).env["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
    return lambda *arguments, **options: khub.run(HF, *arguments, **options)


@pytest.fixture
def api(registry):
    return HfApi(registry.url, token=registry.token)


@pytest.mark.parametrize("disable_xet", [None, "1"])
def test_hf_uploads_a_folder_and_downloads_it_again(hf, api, tmp_path, disable_xet):
    env = {"HF_HUB_DISABLE_XET": disable_xet}
    source = write_files(tmp_path / "source", FILES)
    hf("upload", "acme/tiny", source, ".", env=env)
    hf("upload", "acme/tiny", source, ".", env=env)
    assert len(api.list_repo_commits("acme/tiny")) == 2

    hf("download", "acme/tiny", "--local-dir", tmp_path / "copy", env={**env, "HF_TOKEN": None})
    assert read_files(tmp_path / "copy") == FILES


@pytest.mark.parametrize("disable_xet", [None, "1"])
def test_hf_opens_a_pull_request_that_can_be_merged(hf, api, registry, tmp_path, disable_xet):
    registry.publish("acme/tiny", {"old.txt": "old", "kept.md": "kept"}, "main", "model")
    source = write_files(tmp_path / "source", {"new.txt": "new"})
    options = ["--create-pr", "--delete", "*.txt"]
    hf("upload", "acme/tiny", source, ".", *options, env={"HF_HUB_DISABLE_XET": disable_xet})

    assert api.list_repo_files("acme/tiny") == ["kept.md", "old.txt"]
    assert api.list_repo_files("acme/tiny", revision="refs/pr/1") == ["kept.md", "new.txt"]
    assert [(d.num, d.status) for d in api.get_repo_discussions("acme/tiny")] == [(1, "open")]
    api.change_discussion_status("acme/tiny", 1, "closed")
    api.change_discussion_status("acme/tiny", 1, "open")
    api.merge_pull_request("acme/tiny", 1)
    assert api.list_repo_files("acme/tiny") == ["kept.md", "new.txt"]
    assert api.get_discussion_details("acme/tiny", 1).status == "merged"


def test_hf_downloads_a_kernel_into_the_cache(hf, khub, registry):
    files = release_files("gelu", ["torch-cpu"], files={"_ops.so": b"\0" * 2000})
    commit = registry.publish("acme/gelu", files)
    khub.run(
        sys.executable,
        "-c",
        "import huggingface_hub as h; h.snapshot_download('acme/gelu', repo_type='kernel',"
        " revision='v1')",
    )
    assert read_files(khub.cache / "kernels--acme--gelu" / "snapshots" / commit) == files
    assert "admin" in hf("auth", "whoami").out


def test_python_manages_branches_tags_and_visibility(api, registry):
    assert api.create_repo("acme/gelu", repo_type="kernel").repo_id == "acme/gelu"
    api.create_repo("acme/gelu", repo_type="kernel", exist_ok=True)
    api.create_branch("acme/gelu", branch="feat/x", repo_type="kernel")
    api.create_tag("acme/gelu", tag="r1", revision="feat/x", repo_type="kernel")
    refs = api.list_repo_refs("acme/gelu", repo_type="kernel", include_pull_requests=True)
    assert [ref.name for ref in refs.branches + refs.tags] == ["feat/x", "main", "r1"]
    api.delete_tag("acme/gelu", tag="r1", repo_type="kernel")
    api.delete_branch("acme/gelu", branch="feat/x", repo_type="kernel")
    with pytest.raises(errors.RevisionNotFoundError):
        api.repo_info("acme/gelu", revision="feat/x", repo_type="kernel")
    assert api.get_organization_overview("acme").trustedKernelPublisher is True
    api.delete_repo("acme/gelu", repo_type="kernel")
    assert not api.repo_exists("acme/gelu", repo_type="kernel")

    registry.publish("acme/tiny", {"a": "1"}, "main", "model")
    api.update_repo_settings("acme/tiny", private=True)
    api.auth_check("acme/tiny")
    assert [model.id for model in api.list_models(search="tin")] == ["acme/tiny"]
    assert not api.repo_exists("acme/tiny", token=False)


def test_python_reads_and_copies_files_and_minds_the_parent_commit(api, registry):
    first = registry.publish("acme/tiny", FILES, "main", "model")
    copy = CommitOperationCopy("weights/model.bin", "copy.bin")
    api.create_commit("acme/tiny", [copy], commit_message="Copy", parent_commit=first)
    original, copied = api.get_paths_info("acme/tiny", ["weights/model.bin", "no", "copy.bin"])
    assert copied.lfs == original.lfs
    assert copied.size == 700_000
    assert api.file_exists("acme/tiny", "a b+#%.txt")
    assert not api.file_exists("acme/tiny", "copy.bin", revision=first)

    late = CommitOperationAdd("late.txt", b"late")
    with pytest.raises(errors.HfHubHTTPError, match="412"):
        api.create_commit("acme/tiny", [late], commit_message="Late", parent_commit=first)


@pytest.mark.filterwarnings("ignore:Use .content=:DeprecationWarning")
@pytest.mark.parametrize("size", [1000, 200_000])
def test_python_uploads_lfs_objects_whole_and_in_parts(registries, size):
    registry = registries("--part-size", "64KiB")
    registry.create("acme/tiny", "model")
    content = random.Random(size).randbytes(size)
    operation = CommitOperationAdd("model.bin", content)
    where = {"endpoint": registry.url, "headers": build_hf_headers(token=registry.token)}
    (action,), _, _ = lfs.post_lfs_batch_info(
        [operation.upload_info], None, "model", "acme/tiny", **where
    )
    assert ("header" in action["actions"]["upload"]) == (size > 65536)
    lfs.lfs_upload(operation, action, **where)
    assert registry.get(f"/acme/tiny.git/info/lfs/objects/{action['oid']}").body == content
