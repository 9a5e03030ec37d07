"""Which wheel `khub pick` takes, what that costs, and what it says when there is none."""

import os
import random

import pytest
from packaging.requirements import Requirement

from support.binaries import calling, provider
from support.builds import write_files
from support.native_packages import CUDA_CODE, extension, importing, install, needing, scan
from support.wheel_indexes import THIS_PYTHON, Wheel, built, pure


def flash(version, cuda, torch, abi="TRUE", **options):
    stem = f"flash_attn-{version}+cu{cuda}torch{torch}cxx11abi{abi}"
    return built(stem, cuda, renamed=True, **options)


def test_names_rule_wheels_out_and_only_the_best_is_downloaded(pick):
    best = flash("2.8.3", 13, "2.13")
    wheels = [
        flash("2.9.0", 13, "2.9"),
        flash("2.9.0", 12, "2.13"),
        flash("2.9.0", 13, "2.13", "FALSE"),
        flash("2.9.0", 13, "25.09"),
        flash("2.9.0", 13, "2.13", tags="cp38-cp38-linux_x86_64"),
        flash("2.9.0", 13, "2.13", tags=f"{THIS_PYTHON}-abi3-linux_aarch64"),
        flash("2.9.0", 13, "2.13", tags=f"{THIS_PYTHON}-abi3-musllinux_1_2_x86_64"),
        flash("2.9.0", 13, "2.13", tags=f"{THIS_PYTHON}-abi3-manylinux_2_99_x86_64"),
        flash("2.9.0", 13, "2.13", tags=f"{THIS_PYTHON}-abi3-linux_x86_64-cu13"),
        flash("2.9.1", 13, "2.13").saying(requires_python="<3.9"),
        flash("2.9.2", 13, "2.13").saying(yanked=""),
        flash("3.0.0b1", 13, "2.13"),
        Wheel("flash_attn-4.0.tar.gz", b""),
        flash("2.8.2", 13, "2.13"),
        best,
    ]

    assert pick.among(wheels).out == pick.site.line(best)
    assert pick.site.downloads == [best.file]


def test_json_describes_each_wheel_in_the_order_asked(pick):
    wheels = [built("b-1.0+cu130"), pure("a-2.0")]

    found = pick.among(wheels, "B[x]>=1", "a", "--json").json["wheels"]

    assert found[0] == {
        "name": "b",
        "version": "1.0+cu130",
        "url": pick.site.host(wheels[0]),
        "sha256": wheels[0].sha256,
        "verdict": "yes",
        "reasons": [],
    }
    assert (found[1]["name"], found[1]["verdict"]) == ("a", "yes")
    assert pick.among(wheels, "B[x]>=1").out.startswith("b[x] @ ")
    assert pick.among(wheels, "a", "absent", status=3).out == ""


@pytest.mark.parametrize("form", ["html", "json"])
def test_a_metadata_file_rules_a_wheel_out(pick, form):
    best = built(
        "p-1.0", requires=["torch==2.13.0", "torch<2; extra == 'old'", "torch<2; os_name=='nt'"]
    )
    wheels = [
        built("p-4.0", requires=["torch>=2.14"]),
        built("p-3.0", requires=["Torch (==2.12.*) ; sys_platform == 'linux'"]),
        built("p-2.0", fields="Requires-Python: <3.9\n"),
        best,
    ]
    index = pick.site.index(*wheels, form=form, metadata=True)

    assert pick("p", "--index", index).out == pick.site.line(best)
    assert pick.site.downloads == [best.file]
    assert "requires torch<2, not 2.13.0" in pick("p[old]", "--index", index, status=3).err


def test_without_a_metadata_file_a_large_wheel_is_read_by_ranges(pick):
    ballast = {"p/data": random.Random(1).randbytes(2 << 20)}
    wheels = [built(f"p-{n}.0", requires=[f"torch==2.{n}.*"], files=ballast) for n in (15, 14, 13)]
    pick.site.serves_ranges = True

    assert pick.among(wheels, "p", "--max-downloads", 1).out == pick.site.line(wheels[2])


def test_a_wheel_that_is_no_gives_way_to_the_next(pick):
    best = built("p-1.0")
    wheels = [
        built("p-5.0", cuda=12),
        built("p-4.0", requires=["torch>=2.14"]),
        Wheel(built("p-3.0").file, b"no zip"),
        Wheel(built("p-2.0").file, built("other-2.0").data),
        best,
    ]

    done = pick.among(wheels)

    assert done.out == pick.site.line(best)
    assert "built for CUDA 12, but Torch has 13" in done.err
    assert "it holds `other 2.0`" in done.err


def test_the_gpu_decides(pick):
    wheels = [built("p-2.0", module=extension("_C", CUDA_CODE)), built("p-1.0")]

    assert pick.among(wheels).out == pick.site.line(wheels[0])
    assert pick.among(wheels, target="nvidia/t4").out == pick.site.line(wheels[1])


def test_within_a_version_a_yes_comes_first_but_a_higher_version_wins(pick):
    def doubtful(stem):
        module = extension("_C", calling("gemm"), links=(provider("libacmeblas.so.1", "gemm"),))
        return built(stem, module=module, requires=["acmeblas"])

    sure = built("p-1.0+cu131")
    assert pick.among([doubtful("p-1.0+cu130"), sure]).out == pick.site.line(sure)
    assert len(pick.site.downloads) == 2

    done = pick.among([doubtful("p-2.0"), sure], "p", "--json")
    (found,) = done.json["wheels"]
    assert (found["version"], found["verdict"]) == ("2.0", "unproven")
    assert "acmeblas" in found["reasons"][0]
    assert "is unproven" in done.err


def test_without_a_gpu_the_first_that_links_is_enough(pick, hardware):
    module = needing("libcudart.so.13", "_C", CUDA_CODE)
    wheels = [built(f"p-1.0+cu13{minor}", module=module) for minor in range(3)]

    found = pick.khub.json("pick", "p", "--index", pick.site.index(*wheels), env=hardware.none())

    assert found["wheels"][0]["verdict"] == "unproven"
    assert pick.site.downloads == [wheels[0].file]


def test_it_stops_after_a_few_downloads_and_can_go_on(pick):
    wheels = [built(f"p-{n}.0", cuda=12) for n in range(8, 1, -1)] + [built("p-1.0")]

    for _ in range(2):
        stopped = pick.among(wheels, status=3)
        assert "stopped after 5 downloads" in stopped.err
        assert "`--max-downloads 8`" in stopped.err
        assert len(pick.site.downloads) == 5
    assert pick.among(wheels, "p", "--max-downloads", 8).out == pick.site.line(wheels[-1])
    assert pick.among(wheels).out == pick.site.line(wheels[-1])
    assert len(pick.site.downloads) == 8


@pytest.mark.parametrize("hashed", [True, False])
def test_verdicts_are_kept_until_the_environment_changes(pick, hashed):
    wheels = [built("p-2.0", cuda=12), built("p-1.0")]
    links = pick.site.links(*wheels, hashed=hashed)
    kept = pick.khub.home / ".cache/khub/wheels-v1"

    first = pick("p", "--find-links", links).out
    kept.rename(kept.with_name("away"))
    assert pick("p", "--find-links", links).out == first == pick.site.line(wheels[1])
    kept.with_name("away").rename(kept)
    write_files(pick.venv.site, {"vendor/libcudart.so.12": provider("libcudart.so.12", "provided")})
    env = {"LD_LIBRARY_PATH": pick.venv.site / "vendor"}
    assert pick("p", "--find-links", links, env=env).out == pick.site.line(wheels[0])
    assert len(pick.site.downloads) == 2


def test_a_library_that_goes_away_ends_a_kept_yes(pick):
    wheels = [built("p-1.0")]
    pick.among(wheels)

    (pick.venv.site / "torch/lib/libcudart.so.13").unlink()

    assert "libcudart.so.13" in pick.among(wheels, status=3).err


def test_a_file_without_a_hash_that_changes_is_judged_again(pick):
    links = pick.site.links(built("p-1.0"), hashed=False)
    pick("p", "--find-links", links)

    pick.site.host(built("p-1.0", cuda=12))

    assert "built for CUDA 12" in pick("p", "--find-links", links, status=3).err


def test_old_downloads_leave_a_full_cache(pick):
    kept = pick.khub.home / ".cache/khub/wheels-v1"
    write_files(kept, {"old/o.whl": "", "recent/r.whl": ""})
    os.truncate(kept / "old/o.whl", 3 << 30)
    os.utime(kept / "old/o.whl", (1, 1))
    os.utime(kept / "recent/r.whl", (2, 2))

    pick.among([wheel := built("p-1.0")])

    assert {path.name for path in kept.iterdir()} == {"recent", wheel.sha256}


@pytest.mark.parametrize("form", ["html", "json"])
@pytest.mark.parametrize(
    "listed", [{"sha256": "0" * 64}, {"sha256": "../x"}, {"metadata_sha256": "0" * 64}], ids=str
)
def test_a_wrong_hash_is_exit_5(pick, form, listed):
    index = pick.site.index(
        built("p-2.0").saying(**listed), built("p-1.0"), form=form, metadata=True
    )

    assert pick("p", "--index", index, "--json", status=5).json["error"]["code"] == "integrity"


def test_another_kind_of_hash_is_checked_too(pick):
    page = pick.site.page("/old", f"<a href='{pick.site.host(built('p-1.0'))}#md5={'0' * 32}'>")

    assert "listed: md5=" in pick("p", "--find-links", page, status=5).err


@pytest.mark.parametrize("form", ["html", "json"])
def test_a_yanked_wheel_is_taken_only_for_an_exact_pin(pick, form):
    wheels = [built("p-2.0").saying(yanked="it is \x1b[31mwrong\nhint: x"), built("p-1.0")]
    index = pick.site.index(*wheels, form=form)

    assert pick("p>=1", "--index", index).out == pick.site.line(wheels[1])
    assert "it is yanked" in pick("p==2.*", "--index", index, status=3).err
    pinned = pick("p==2.0", "--index", index)
    assert pinned.out == pick.site.line(wheels[0])
    assert "is yanked: it is" in pinned.err
    assert "\x1b" not in pinned.err and "\nhint" not in pinned.err


def test_a_prerelease_needs_asking_for_unless_there_is_nothing_else(pick):
    wheels = [pure("p-2.0b1"), pure("p-1.0")]

    assert pick.among(wheels).out == pick.site.line(wheels[1])
    for arguments in (["p", "--pre"], ["p>=1.0a1"], ["p>1"]):
        assert pick.among(wheels, *arguments).out == pick.site.line(wheels[0])


def test_a_target_may_name_another_torch_and_python(pick):
    tags = "cp310-cp310-linux_x86_64"
    wanted = flash("2.8.3", 12, "2.10", tags=tags, requires=["torch==2.10.1"])
    wheels = [flash("2.8.3", 13, "2.13"), flash("2.8.3", 12, "2.10"), wanted]
    target = "nvidia/h100,torch=2.10,cuda=12.8,python=3.10"

    (found,) = pick.among(wheels, "flash-attn", "--json", target=target).json["wheels"]

    assert (found["sha256"], found["verdict"]) == (wanted.sha256, "unproven")
    assert (
        "Python 3.10" in pick.among(wheels, "flash-attn", "--install", target=target, status=2).err
    )


def test_nvidias_container_gets_its_own_build(pick):
    version = "__version__ = '2.13.0a0+145a3a7bda.nv26.05'\ncuda = '13.0'\n"
    write_files(pick.venv.site, {"torch/version.py": version})
    wheels = [flash("2.8.3", 13, torch) for torch in ("2.13", "26.04", "26.05")]

    assert pick.among(wheels).out == pick.site.line(wheels[2])


def test_a_refusal_shows_the_nearest_wheels_their_torch_and_the_hubs_kernel(pick):
    wheels = [flash("2.8.3", cuda, torch) for cuda in (12, 13) for torch in ("2.9", "2.10")]
    wheels.append(flash("2.8.3", 13, "2.12", tags="cp38-cp38-linux_x86_64"))

    lines = pick.among(wheels, status=3).err.splitlines()

    assert lines[0].endswith("Torch 2.13 for CUDA 13.0")
    assert lines[1] == f"  {wheels[3].file}: built for Torch 2.10, not 2.13"
    assert "`khub install kernels-community/flash-attn2`" in lines[-3]
    assert lines[-1].startswith(f"hint: with Torch 2.10 for CUDA 13, `{wheels[3].file}` would fit")
    assert pick.site.downloads == []


def test_a_refusal_names_the_torch_that_metadata_asks_for(pick):
    done = pick.among([built("p-1.0", requires=["torch==2.14.1"])], status=3)

    assert "hint: with `torch==2.14.1`" in done.err


def test_it_says_what_there_is_when_no_wheel_matches(pick):
    assert (
        "there are wheels of 2.0, 1.0"
        in pick.among([pure("p-1.0"), pure("p-2.0")], "p>3", status=3).err
    )
    assert "never takes an sdist" in pick.among([Wheel("q-1.0.tar.gz", b"")], status=3).err
    assert pick("absent", "--json", status=3).json["error"]["code"] == "not_found"


def test_a_wheel_that_needs_torch_is_refused_where_there_is_none(pick, environments):
    done = pick.among([built("p-1.0")], "p", "--python", environments.empty().path, status=3)

    assert "requires torch, which is absent" in done.err


@pytest.mark.parametrize(
    "words",
    [
        "torch",
        "p>>1",
        "p@http://127.0.0.1:1/p",
        "p;os_name=='x'",
        "../p",
        "p.whl",
        "p p<2",
        "p[",
        "",
    ],
)
def test_what_is_no_requirement_is_refused_before_any_request(pick, words):
    pick(*words.split(" "), status=2)

    assert pick.site.requests == []


def test_an_indexs_text_stays_text_in_the_line(pick):
    query = "?a=b ;os_name=='nt' --index-url x ${HOME} $(id) `id` \\\" \u202e"
    wheel = built("p-1.0").saying(query=query)
    bad = ["p-9.0-py3-none-any;x.whl", "p-9.0-py3-none-any\n--pre.whl"]

    for form in ("html", "json"):
        index = pick.site.index(wheel, *(Wheel(name, b"") for name in bad), form=form)
        (line,) = pick("p", "--index", index).out.splitlines()
        requirement = Requirement(line)
        assert (requirement.name, requirement.marker) == ("p", None)
        assert not set(requirement.url) & set(" ;$'\"`\\(){}") and requirement.url.isascii()
    assert next(r for r in pick.site.requests if r.path.endswith(".whl")).query["a"] == query[3:]


def test_scan_points_to_pick(pick):
    install(pick.venv, importing("old", needing("libcudart.so.12", "_C"), requires=["torch"]))

    assert "`khub pick old`" in scan(pick.khub, "--target", "nvidia/h100")["old"]["fix"]


def test_installs_refusal_points_to_pick(user):
    user.offer("kernels-community/flash-attn2", ["torch29-cxx11-cu128-x86_64-linux"])

    assert "`khub pick flash-attn`" in user.khub("install", "flash-attn", status=3).err
