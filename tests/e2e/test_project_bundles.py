"""`bundle create` and `bundle import`."""

import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from support.cli import DEAD_HUB
from support.projects import CPU, CUDA_BUILD, EVERYWHERE, H100, MI300X, ROCM_BUILD, depends_on


@pytest.fixture
def site(elsewhere):
    """The far side of the air gap."""
    return elsewhere.use_hub(DEAD_HUB)


def carry(project, site, *names):
    for name in names:
        site.write(project.read(name), name)


def bundle_of(project, *arguments):
    path = project.home / "kernels.tar.zst"
    project("bundle", "create", "-o", path, *arguments)
    return path


def entries_of(bundle):
    tar = subprocess.run(["zstd", "-dc", bundle], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def repack(bundle, entries, *extras):
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for extra in extras:
            archive.addfile(extra)
    subprocess.run(["zstd", "-qfo", bundle], input=tar.getvalue(), check=True)


def test_a_bundle_carries_a_fleet_across_an_air_gap(project, site):
    project.release("acme/util", files={"weights.bin": b"\0" * 4096})
    project.release("acme/gelu", EVERYWHERE, metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1}, h100=H100, mi300x=MI300X)
    bundle = bundle_of(project)
    carry(project, site, "khub.toml", "khub.lock")
    site("sync", "--offline", "--target", "h100", status=4)

    imported = site.json("bundle", "import", bundle)["kernels"]
    site("bundle", "import", bundle)
    site("cache", "gc")

    assert [build["variant"] for build in imported] == [CUDA_BUILD, ROCM_BUILD, "torch-universal"]
    for target in ("h100", "mi300x"):
        expected = project.synced("--target", target)
        assert site.synced("--offline", "--locked", "--target", target) == expected
    site("sync", "--offline", "--target", CPU, status=4)


def test_the_targets_choose_the_builds(project):
    project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1}, h100=H100, mi300x=MI300X)

    def variants(*arguments):
        index = json.loads(entries_of(bundle_of(project, *arguments))["bundle.json"])
        return [build["variant"] for build in index["builds"]]

    assert variants("--target", "mi300x") == [ROCM_BUILD]
    assert variants("--all-variants") == list(EVERYWHERE)
    project("bundle", "create", "-o", "no.tar.zst", "--target", "h100,torch=2.9", status=3)
    project("bundle", "create", "-o", ".", status=2)
    project("bundle", "import", "no.tar.zst", status=2)
    assert "no.tar.zst" not in project.files()


def test_the_same_input_gives_the_same_bytes(project, elsewhere):
    project.release("acme/gelu", EVERYWHERE)
    project.release("acme/norm", EVERYWHERE)
    project.depend({"acme/gelu": 1, "acme/norm": 1}, h100=H100, mi300x=MI300X)
    first = bundle_of(project)
    carry(project, elsewhere, "khub.toml", "khub.lock")
    elsewhere.env["TZ"] = "Asia/Tokyo"
    second = bundle_of(elsewhere, "--target", "mi300x", "--target", "h100")
    assert first.read_bytes() == second.read_bytes()


def test_a_project_without_a_lock_gets_that_of_the_bundle(project, site):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1}, node=CPU)
    bundle = bundle_of(project)
    carry(project, site, "khub.toml")
    site("bundle", "import", bundle)
    assert site.read("khub.lock") == project.read("khub.lock")
    site("sync", "--offline", "--target", "node")


def test_signatures_and_yanks_cross_the_gap(project, site, author):
    private, public, _ = author.new_key("acme")
    author.build().publish("--key", private)
    plain = f'[dependencies]\n"acme/gelu" = 1\n[targets]\nnode = "{CPU}"\n'
    trust = '[trust]\nsigners = [{{ kernels = "acme/*", key = "{}", required = true }}]\n'
    project.write(plain + trust.format(public))
    project("lock")
    project.yank("acme/gelu", project.pins()["acme/gelu@1"], "torch-cpu")
    bundle = bundle_of(project)

    site.write(plain + trust.format(author.new_key("other")[1]))
    site("bundle", "import", bundle, status=5)
    assert site.stored() == []

    carry(project, site, "khub.toml", "khub.lock")
    site("bundle", "import", bundle)
    assert "wrong results" in site("sync", "--offline", "--target", "node").err
    site("audit", "--offline", status=7)


def special(name, kind, link=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, link
    return member


def test_a_bad_archive_is_refused_before_anything_appears(project, site):
    project.release("acme/gelu")
    project.release("acme/norm")
    project.depend({"acme/gelu": 1, "acme/norm": 1}, node=CPU)
    bundle = bundle_of(project)
    whole, good = bundle.read_bytes(), entries_of(bundle)
    last = list(good)[-1]

    def refused(message):
        assert message in site("bundle", "import", bundle, status=5).err
        assert [
            path for path in site.cache.rglob("*") if path.is_file() and path.stat().st_size
        ] == []
        assert site.files() == {}

    for extra, message in [
        (special("blobs/x", tarfile.SYMTYPE, "../khub.lock"), "a symbolic link"),
        (special("blobs/x", tarfile.LNKTYPE, "khub.lock"), "a hard link"),
        (special("blobs/x", tarfile.CHRTYPE), "a device"),
        (special("blobs/x", tarfile.FIFOTYPE), "a special file"),
        (special("../x", tarfile.REGTYPE), "not a plain relative path"),
        (special("../x", tarfile.DIRTYPE), "not a plain relative path"),
        (special(str(site.cwd / "x"), tarfile.REGTYPE), "not a plain relative path"),
    ]:
        repack(bundle, good, extra)
        refused(message)
    repack(bundle, {**good, last: bytes(20 << 20)})
    refused("are declared")
    repack(bundle, {**good, last: good[last].swapcase()})
    refused("does not match its hash")
    for damaged in (whole[: len(whole) // 2], b"not an archive"):
        bundle.write_bytes(damaged)
        refused("damaged")

    repack(bundle, good, special("blobs", tarfile.DIRTYPE))
    site("bundle", "import", bundle)


def test_one_bad_build_keeps_all_the_others_out(project, site):
    project.release("acme/gelu")
    project.release("acme/norm")
    project.depend({"acme/gelu": 1, "acme/norm": 1}, node=CPU)
    bundle = bundle_of(project)
    entries = entries_of(bundle)
    real = project.locked()["acme/norm@1"]["builds"]["torch-universal"]["metadata"]
    forged = project.read("khub.lock").replace(real, "0" * 64)

    # The site's own lock disagrees with a sound bundle.
    carry(project, site, "khub.toml")
    site.write(forged, "khub.lock")
    assert real in site("bundle", "import", bundle, status=5).err

    site.write(project.read("khub.lock").replace("torch-universal", "torch-cpu"), "khub.lock")
    assert "does not have at that commit" in site("bundle", "import", bundle, status=5).err

    # The bundle's own lock disagrees with its files.
    (site.cwd / "khub.lock").unlink()
    index = json.loads(entries["bundle.json"])
    index["lock"]["sha256"] = hashlib.sha256(forged.encode()).hexdigest()
    changed = {"bundle.json": json.dumps(index).encode(), "khub.lock": forged.encode()}
    repack(bundle, {**entries, **changed})
    assert real in site("bundle", "import", bundle, status=5).err

    assert site.stored() == []
    assert list(site.files()) == ["khub.toml"]


def test_an_import_serves_an_offline_install_and_moves_no_ref(project, elsewhere):
    commits = []
    for _ in range(2):
        commits.append(project.release("acme/gelu"))
        project.depend({"acme/gelu": 1}, cpu=CPU)
        project("update")
        project("bundle", "create", "-o", "kernels.tar.zst")
        elsewhere("bundle", "import", project.cwd / "kernels.tar.zst")
        installed = elsewhere.json("install", "acme/gelu@1", "--offline", "--target", CPU)
        assert installed["kernels"][0]["commit"] == commits[0]


def test_a_denied_build_is_refused_as_a_sync_refuses_it(project):
    commit = project.release("acme/gelu")
    project.depend({"acme/gelu": 1}, cpu=CPU)
    project("lock")
    project.write_config(f'[trust]\ndeny = ["{commit}"]\n')
    assert "is denied" in project("bundle", "create", "-o", "kernels.tar.zst", status=5).err
