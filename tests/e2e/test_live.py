"""scripts/live.py, which `./dev live` runs, against a registry on loopback."""

import re
import sys

import pytest

from support.binaries import needs_absent_library
from support.builds import MACHINE, release_files
from support.cli import DEAD_HUB, KHUB, ROOT
from support.publishing import Author

CPU_BUILD = f"torch213-cxx11-cpu-{MACHINE}-linux"


@pytest.fixture
def live(khub, hardware):
    khub.env.update(hardware.none())

    def run(python, *arguments, status=0):
        """The table's rows by kernel, and the last line."""
        script = [sys.executable, ROOT / "scripts/live.py", "--khub", KHUB, "--python", python]
        lines = khub.run(*script, *arguments, status=status).out.splitlines()
        table = [re.split(r" (?<!\\)\| ", line[2:-2]) for line in lines if line.startswith("|")]
        rows = {row[0]: dict(zip(map(str.lower, table[0]), row)) for row in table[2:]}
        return rows, lines[-1] if lines else ""

    return run


@pytest.mark.full
def test_a_real_kernel_is_verified_imported_and_launched(
    live, khub, registry, environments, torch_example
):
    key = khub.json("key", "generate", "examples")
    hub = {"HF_ENDPOINT": registry.url, "HF_TOKEN": registry.token}
    khub("publish", torch_example.folder, "--key", key["private_key"], env=hub)
    public = khub.cwd / key["public_key"]
    config = khub.cwd / "trust.toml"
    config.write_text(f'[trust]\nsigners = [{{ kernels = "*", key = "{public}" }}]\n')
    python = environments.real("torch", "numpy").python

    rows, last = live(python, registry.url, torch_example.repo, "--config", config)
    row = rows[torch_example.repo]
    assert (row["verdict"], row["signature"], row["imported"]) == ("yes", key["signer"], "yes")
    assert row["launched"] == "yes, on cpu: silu_and_mul" and last == "No verdict was wrong."
    assert not khub.cache.exists()


def test_each_verdict_stands_beside_what_happened(live, registry, environments, tmp_path):
    def offer(name, variant, **files):
        registry.publish(f"acme/{name}", release_files(name, [variant], files=files))

    offer("elsewhere", "torch-rocm")
    broken = {"_k.so": needs_absent_library(), "__init__.py": "from . import _k\n"}
    offer("unlinkable", CPU_BUILD, **broken)
    # khub takes a build's only library for its kernel, though this one is never loaded.
    offer("unused", CPU_BUILD, **{"_k.so": needs_absent_library()})
    offer("crashes", "torch-cpu", **{"__init__.py": "int('<b> | x')\n"})
    author = Author(tmp_path / "author").use_hub(registry.url, registry.token)
    author.build(metadata={"python-depends": []}).publish("--key", author.new_key("stranger")[0])
    names = ["elsewhere", "unlinkable", "unused", "crashes", "gelu", "absent"]
    python = environments.with_torch("2.13.0").python

    rows, last = live(python, registry.url, *(f"acme/{name}" for name in names), status=1)
    elsewhere, unlinkable, unused, crashes, gelu, absent = rows.values()
    assert (elsewhere["verdict"], elsewhere["fault"]) == ("no", "")
    assert (unlinkable["verdict"], unlinkable["fault"]) == ("no", "")
    assert "libabsent.so" in unlinkable["imported"]
    assert (unused["imported"], unused["fault"]) == ("yes", "a false `no`")
    assert crashes["fault"] == "a false `yes`" and r"\<b> \| x" in crashes["imported"]
    assert gelu["signature"] == "cannot be checked" and gelu["fault"]
    assert "acme/absent" in absent["fault"]
    assert last.count("has a fault") == 4


def test_it_asks_only_the_hub_that_it_is_given(live, khub, environments):
    python = environments.with_torch("2.13.0").python
    live(python, status=2)
    live(python, "acme/gelu", status=2)
    khub.env["KHUB_HTTP_RETRIES"] = "0"
    rows, last = live(python, DEAD_HUB, status=1)
    assert "kernels-community/activation" in rows and "nothing was imported" in last
    assert all("127.0.0.1:1" in row["fault"] for row in rows.values())
