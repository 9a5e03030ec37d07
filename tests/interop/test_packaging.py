"""Versions, specifiers, markers and tags agree with the `packaging` library, on seeded cases."""

import json
import random
import subprocess
from itertools import pairwise

import pytest
from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from packaging import _manylinux, tags
from support.cli import BUILD

SIGNS = ["==", "!=", "<", "<=", ">", ">=", "~=", "==="]


@pytest.fixture
def ask(tmp_path):
    def ask(questions):
        (tmp_path / "questions").write_text(json.dumps(questions))
        command = [BUILD / "tests/answer_as_packaging", tmp_path / "questions"]
        return json.loads(subprocess.check_output(command))

    return ask


def assert_agree(ask, questions, reference):
    expected = [reference(*question[1:]) for question in questions]
    cases = zip(questions, ask(questions), expected, strict=True)
    assert [case for case in cases if case[1] != case[2]][:10] == []
    return expected


def any_version(rng, suffixes=0.3):
    """From few numbers, so that many are equal or nearly so."""

    def maybe(*words):
        separators = [rng.choice(["", "", ".", "-", "_"]) for _ in range(2)]
        text = separators[0] + rng.choice(words) + separators[1] + rng.choice(["", "0", "1", "02"])
        return text if rng.random() < suffixes else ""

    text = rng.choice([""] * 12 + ["v", "0!", "1!"])
    text += ".".join(rng.choices(["0", "0", "1", "1", "2", "10", "01"], k=rng.choice([1, 2, 2, 3])))
    text += maybe("a", "b", "rc", "c", "ALPHA", "beta", "pre", "preview")
    text += maybe("post", "rev", "r") if rng.random() < 0.9 else "-1"
    text += maybe("dev")
    words = ["cu92", "cu128", "CU128", "9", "10", "010", "torch2", "9" * 30]
    local = "+" + rng.choice("._-").join(rng.choices(words, k=rng.choice([1, 2])))
    return text + (local if rng.random() < suffixes else "")


def damaged(rng, text):
    at = rng.randrange(len(text) + 1)
    return text[:at] + rng.choice([*".-_+!*a1 ", ""]) + text[at + rng.randrange(2) :]


def valid_versions(rng, count):
    return [text for _ in range(count) if describe_version(text := any_version(rng))]


def describe_version(text):
    try:
        return [str(Version(text)), Version(text).is_prerelease]
    except InvalidVersion:
        return None


def test_the_same_versions_are_valid_and_have_the_same_normal_form(ask):
    rng = random.Random(440)
    texts = [any_version(rng) for _ in range(2000)]
    texts += [damaged(rng, text) for text in texts]
    # khub's public numbers have 63 bits.
    questions = [["version", text] for text in texts if "9" * 19 not in text.partition("+")[0]]

    assert 500 < assert_agree(ask, questions, describe_version).count(None) < 2000


def test_versions_have_the_same_order(ask):
    def order(one, other):
        return (Version(one) > Version(other)) - (Version(one) < Version(other))

    texts = valid_versions(random.Random(441), 3000)
    pairs = [*pairwise(texts), *pairwise(sorted(texts, key=Version))]

    assert set(assert_agree(ask, [["order", *pair] for pair in pairs], order)) == {-1, 0, 1}


def test_specifiers_allow_the_same_versions(ask):
    def allows(text, version):
        try:
            wanted = SpecifierSet(text)
        except InvalidSpecifier:
            return None
        return [wanted.contains(version, prereleases=True), bool(wanted.prereleases)]

    rng = random.Random(442)
    versions = sorted(map(Version, valid_versions(rng, 2000)))
    questions = []
    for _ in range(8000):
        at = rng.randrange(len(versions))
        clauses = []
        for _ in range(rng.choice([1, 1, 1, 2])):
            near = versions[(at + rng.randint(-12, 12)) % len(versions)]
            text = rng.choice([str(near), near.public, near.base_version, any_version(rng, 0.1)])
            clauses.append(
                rng.choice(SIGNS) + rng.choice(["", " "]) + text + rng.choice([".*", *[""] * 5])
            )
        questions.append(["allows", " , ".join(clauses), str(versions[at])])

    expected = assert_agree(ask, questions, allows)
    assert min(map(expected.count, [None, [True, False], [False, False], [True, True]])) > 200


def test_markers_hold_in_the_same_environments(ask):
    choices = {
        "python_version": ["3.9", "3.10", "3.12"],
        "python_full_version": ["3.9.1", "3.10.0", "3.12.15"],
        "sys_platform": ["linux", "win32", "darwin"],
        "platform_machine": ["x86_64", "aarch64"],
        "extra": ["cu13", "Dev_Tools", "dev-tools"],
    }
    rng = random.Random(508)

    def any_marker(depth):
        if depth and rng.random() < 0.6:
            text = f"{any_marker(depth - 1)} {rng.choice(['and', 'or'])} {any_marker(depth - 1)}"
            return rng.choice([text, f"({text})"])
        name = rng.choice([*choices])
        signs = SIGNS[:-1] if "version" in name else ["==", "!="]
        sign = rng.choice(signs if name == "extra" else [*signs, "in", "not in"])
        sides = [name, rng.choice(["'{}'", '"{}"']).format(rng.choice(choices[name]))]
        return f" {sign} ".join(sides[:: rng.choice([1, 1, -1])])

    def holds(requirement, *words):
        values = dict(zip(words[::2], words[1::2], strict=True))
        return Marker(requirement.partition(";")[2]).evaluate(values)

    questions = [
        ["marker", f"torch[a] (>=2) ; {any_marker(3)}"]
        + [word for name, values in choices.items() for word in (name, rng.choice(values))]
        for _ in range(1500)
    ]

    assert 400 < assert_agree(ask, questions, holds).count(True) < 1100


@pytest.mark.parametrize(
    ("cpu", "python", "flags", "glibc"),
    [
        ("x86_64", (3, 12), "", (2, 36)),
        ("x86_64", (3, 9), "", (2, 17)),
        ("x86_64", (3, 15), "t", (2, 28)),
        ("aarch64", (3, 13), "", (2, 31)),
    ],
)
def test_the_same_wheels_fit_in_the_same_order(ask, monkeypatch, cpu, python, flags, glibc):
    monkeypatch.setattr(_manylinux, "_get_glibc_version", lambda: _manylinux._GLibCVersion(*glibc))
    platforms = [*_manylinux.platform_tags([cpu]), f"linux_{cpu}"]
    own = "cp{}{}".format(*python)
    supported = [
        *tags.cpython_tags(python, [own + flags], platforms),
        *tags.compatible_tags(python, own, platforms),
    ]
    places = {tag: place for place, tag in reversed(list(enumerate(supported)))}
    rng = random.Random(425)
    pythons = [own] * 4 + [
        "py2",
        "py3",
        "py3",
        "py38",
        "py312",
        "py316",
        "cp3",
        "cp31",
        "cp32",
        "cp39",
        "cp316",
        "pp310",
    ]
    abis = [own, own + "t", *["abi3", "abi3", "abi3t", "none", "none", "cp39", "cp37m"]]
    systems = ["any", "win_amd64", "macosx_14_0_arm64"] + [
        f"{system}_{machine}"
        for system in ["linux", "manylinux1", "manylinux2010", "manylinux2014", "musllinux_1_2"]
        + [f"manylinux_2_{minor}" for minor in (4, 5, 17, 28, 31, 39)]
        for machine in (cpu, cpu, "x86_64", "i686")
    ]
    names = []
    for _ in range(4000):
        sets = [
            ".".join(rng.sample(each, rng.choice([1, 1, 2]))) for each in (pythons, abis, systems)
        ]
        build = rng.choice([[]] * 6 + [["1"], ["2b"], ["b"]])
        stem = [rng.choice(["My.Ops", "a_b", "a__b"]), any_version(rng, 0.1).replace("9" * 30, "9")]
        names.append("-".join([*stem, *build, *sets]) + ".whl")
    where = [cpu, "{}.{}".format(*python), flags, "{}.{}".format(*glibc)]

    ranked = []
    for name, answer in zip(names, ask([["wheel", name, *where] for name in names]), strict=True):
        try:
            project, version, _, offered = parse_wheel_filename(name)
        except InvalidWheelFilename:
            assert answer is None, name
            continue
        place = min((places[tag] for tag in offered if tag in places), default=None)
        assert answer[:2] == [project, str(version)], name
        assert (answer[2] is None) == (place is None), name
        if place is not None:
            ranked.append((place, answer[2], name))

    assert len(ranked) > 100
    assert [pair for pair in pairwise(sorted(ranked)) if pair[0][1] > pair[1][1]] == []
