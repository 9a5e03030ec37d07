"""The test hub is only worth something if the released clients take it for the real one."""

import json
import os
import subprocess
import sys


def run_peer(plain_hub, tmp_path, program):
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "HF_ENDPOINT": plain_hub.url,
        "HF_TOKEN": plain_hub.token,
        "HF_HUB_DISABLE_XET": "1",
    }
    done = subprocess.run(
        [sys.executable, "-c", program], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_huggingface_hub_uploads_to_the_plain_hub_and_reads_it_back(plain_hub, tmp_path):
    plain_hub.page_size = 2
    plain_hub.part_size = 1000
    files = {"a b/c+#.txt": b"plain", "small.so": b"s" * 900, "large.so": bytes(range(250)) * 10}
    program = f"""
from pathlib import Path
from huggingface_hub import CommitOperationAdd, HfApi
api, files = HfApi(), {files!r}
api.create_repo("acme/model")
api.create_branch("acme/model", branch="v1")
added = [CommitOperationAdd(path, data) for path, data in files.items()]
api.create_commit("acme/model", added, commit_message="Add", revision="v1")
folder = Path(api.snapshot_download("acme/model", revision="v1"))
assert all((folder / path).read_bytes() == data for path, data in files.items())
print(api.upload_file(path_or_fileobj=b"x", path_in_repo="x", repo_id="acme/model",
                      create_pr=True).pr_revision)
"""
    assert run_peer(plain_hub, tmp_path, program) == "refs/pr/1\n"
    assert files.items() <= plain_hub.repo("acme/model", "model").files("v1").items()
    assert [len(plain_hub.seen(route)) for route in ("lfs-put", "lfs-part", "cdn")] == [1, 3, 2]


def test_kernels_loads_from_the_plain_hub(plain_hub, tmp_path):
    metadata = {
        "name": "answer",
        "id": "_answer_cpu_1",
        "version": 1,
        "license": "MIT",
        "python-depends": [],
        "backend": {"type": "cpu"},
    }
    files = {"__init__.py": "value = 42", "metadata.json": json.dumps(metadata), "x.so": "x"}
    plain_hub.add("acme/answer", files, prefix="build/torch-cpu")
    program = "import kernels; print(kernels.get_kernel('acme/answer', version=1).value)"
    assert run_peer(plain_hub, tmp_path, program) == "42\n"
