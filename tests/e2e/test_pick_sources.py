"""Where `khub pick` looks: the makers' places, pip's and uv's indexes, and who gets a login."""

import base64
import json

import pytest

from support.builds import write_files
from support.http_server import Response
from support.wheel_indexes import built, pure

BASIC = "Basic " + base64.b64encode(b"me:s3cr@t").decode()
TORCH = "/download.pytorch.org/whl"
ABI3 = "cp39-abi3-manylinux_2_28_x86_64"


def with_login(url):
    return url.replace("://", "://me:s3cr%40t@")


@pytest.mark.parametrize(
    ("name", "repo"),
    [
        ("flash_attn", "Dao-AILab/flash-attention"),
        ("mamba_ssm", "state-spaces/mamba"),
        ("causal_conv1d", "Dao-AILab/causal-conv1d"),
    ],
)
def test_all_pages_of_a_makers_releases_are_read(pick, name, repo):
    def release(version, *torches):
        return [built(f"{name}-{version}+cu13torch{t}cxx11abiTRUE", renamed=True) for t in torches]

    older = release("2.2.0", "2.9", "2.13", "2.10")
    pick.site.releases(repo, release("2.3.0", "2.14"), older)

    assert pick(name, env={"GITHUB_TOKEN": "secret"}).out == pick.site.line(older[1])
    assert pick.site.downloads == [older[1].file]
    assert not any("authorization" in request.headers for request in pick.site.requests)


@pytest.mark.parametrize(
    ("name", "page", "right", "wrong"),
    [
        ("natten", "/whl.natten.org", "torch2130cu130", ["torch290cu130", "torch2130cu126"]),
        ("pyg_lib", "/data.pyg.org/whl/torch-2.13.0+cu130.html", "pt213cu130", ["pt213cpu"]),
        ("torch_scatter", "/data.pyg.org/whl/torch-2.13.0+cu130.html", "pt213cu130", ["pt29cu130"]),
        ("torchvision", f"{TORCH}/cu130/torchvision/", "cu130", ["cpu", "rocm7.2", "xpu"]),
        ("xformers", f"{TORCH}/cu130/xformers/", "cu130", ["cu128"]),
        ("sglang_kernel", "/docs.sglang.io/whl/cu130/sglang-kernel/", "cu130", ["rocm720"]),
        (
            "flashinfer_jit_cache",
            "/flashinfer.ai/whl/cu132/flashinfer-jit-cache/",
            "cu132",
            ["cu129"],
        ),
    ],
)
def test_each_maker_is_found_and_its_spelling_is_read(pick, name, page, right, wrong):
    best = built(f"{name}-1.0+{right}")
    pick.site.links(*(built(f"{name}-2.0+{local}") for local in wrong), best, at=page)

    assert pick(name).out == pick.site.line(best)
    assert pick.site.downloads == [best.file]


def test_where_only_the_address_names_the_toolkit_torchs_own_is_first(pick, wheel_sites):
    own, other = (built("flash_attn_3-3.0.0", tags=ABI3, files={"n": n}) for n in "ab")
    pick.site.index(other, at=f"{TORCH}/cu132", files=wheel_sites())
    pick.site.index(own, at=f"{TORCH}/cu130")

    assert pick("flash-attn-3").out == pick.site.line(own)


def test_the_installers_index_and_the_makers_compete_by_version(pick):
    ours, theirs = built("torchvision-0.28.1"), built("torchvision-0.28.0+cu130")
    pick.site.index(ours)
    pick.site.index(theirs, at=f"{TORCH}/cu130")

    assert pick("torchvision").out == pick.site.line(ours)
    assert pick("torchvision<0.28.1").out == pick.site.line(theirs)


def test_flashinfers_cache_follows_the_version_of_flashinfer(pick):
    caches = [built(f"flashinfer_jit_cache-0.{minor}+cu130") for minor in (7, 6, 5)]
    wheels = [*caches, pure("flashinfer_python-0.6")]

    both = pick.among(wheels, "flashinfer-jit-cache", "flashinfer-python")
    pick.venv.add_package("flashinfer", "0.5", distribution="flashinfer-python")

    assert both.out.startswith(pick.site.line(caches[1]))
    assert pick.among(wheels).out == pick.site.line(caches[2])


def test_a_user_adds_a_third_partys_builds(pick):
    wheels = [built("flash_attn-2.8.3+t213.cu130"), built("flash_attn-2.9.0+t29.cu130")]
    pick.site.releases("acme/wheels", wheels)
    entry = {
        "sources": [{"find_links": "https://github.com/acme/wheels/releases"}],
        "spellings": ["t{torch_xy}.{backend}"],
    }
    write_files(pick.khub.cwd, {"site.json": json.dumps({"wheels": {"flash-attn": entry}})})

    pick("flash-attn", status=3)
    assert pick("flash-attn", "--catalog", "site.json").out == pick.site.line(wheels[0])
    assert pick.site.downloads == [wheels[0].file]


def test_named_sources_are_the_only_ones_asked(pick):
    wheel = built("natten-1.0")
    pick.site.releases("acme/wheels", [wheel])

    assert pick("natten", "--find-links", "https://github.com/acme/wheels").out == pick.site.line(
        wheel
    )
    assert [request.path.split("/")[1] for request in pick.site.requests] == [
        "api.github.com",
        "files",
    ]


def test_folders_and_files_need_no_network(pick):
    folder = pick.khub.cwd / "my wheels; #1"
    built("p-2.0", cuda=12).write(folder)
    file = (wheel := built("p-1.0+cu130")).write(folder)
    write_files(pick.khub.cwd, {"simple/p/index.html": f"<a href='{file.as_uri()}'>"})
    line = f"p @ {file.as_uri()}#sha256={wheel.sha256}\n"

    for source in (folder.name, folder.as_uri(), file, "simple/p/index.html"):
        assert pick("p", "--find-links", source, "--offline", "--max-downloads", 0).out == line
    assert pick("p", "--index", "simple").out == line
    assert "absent" in pick("p", "--find-links", "absent", status=2).err
    assert pick("p", "--offline", "--json", status=4).json["error"]["code"] == "offline"


def test_a_servers_page_cannot_lead_to_a_local_file(pick):
    file = built("p-1.0").write(pick.khub.cwd)

    pick("p", "--find-links", pick.site.page("/l", f"<a href='{file.as_uri()}'>"), status=3)


def test_a_maker_that_fails_is_a_warning_and_an_index_that_fails_is_an_error(pick):
    limited = Response(403, headers={"X-RateLimit-Remaining": "0"})
    pick.site.pages["/api.github.com/repos/Dao-AILab/flash-attention/releases"] = limited

    assert "GITHUB_TOKEN" in pick("flash-attn", status=4).err
    pick.site.index(built("flash_attn-1.0"))
    assert "some wheels may be missed" in pick("flash-attn").err

    pick.site.links(built("natten-1.0"), at="/whl.natten.org")
    pick.site.pages["/simple/natten/"] = Response(500)
    assert "status 500" in pick("natten", status=4).err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"files": [', "simple/p/"),
        ('{"files": [{"url": 1}]}', "url"),
        ('{"meta": {"api-version": "2.0"}, "files": []}', "upgrade khub"),
        ("<a href=p-1-py3-none-any.whl>" * 50_001, "more than 50000 wheels"),
    ],
    ids=["torn", "mistyped", "newer", "endless"],
)
def test_a_page_that_cannot_be_read_is_named(pick, text, words):
    pick.site.page("/simple/p/", text)

    assert words in pick("p", status=2).err


def test_pages_that_never_end_are_refused(pick):
    pick.site.pages["/l"] = Response.of_json([], headers={"Link": '</l>; rel="next"'})

    assert "more than 50 pages" in pick("p", "--find-links", f"{pick.site.url}/l", status=2).err


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_default_index_is_the_one_that_the_installer_reports(pick, installer):
    if installer == "pip":
        pick.use_pip()
    unset = {"PIP_INDEX_URL": None, "UV_DEFAULT_INDEX": None}
    compile_nothing = ["uv", "pip", "compile", "-", "--offline", "--no-header", "--emit-index-url"]
    default = pick.khub.run(*compile_nothing, env=unset).out.split()[1]
    pick.site.index(wheel := pure("p-1.0"), at=default.removeprefix("https:/"))

    assert pick("p", env=unset).out == pick.site.line(wheel)


def test_all_of_pips_indexes_rank_alike(pick):
    pick.use_pip()
    site = pick.site
    wheels = [pure(f"p-{n}.0") for n in range(1, 5)]
    site.index(wheels[0])
    (config := pick.khub.home / "pip.conf").write_text(
        f"[global]\nindex-url = {site.index(wheels[3], at='/replaced')}\n"
        f"extra-index-url =\n  {site.url}/absent\n  {site.index(wheels[1], at='/extra')}\n"
        f"[install]\nfind-links = {site.links(wheels[2])}\n"
    )
    env = {"PIP_CONFIG_FILE": config, "UV_DEFAULT_INDEX": f"{site.url}/replaced"}

    assert pick("p", env=env).out == site.line(wheels[2])
    assert pick("p<3", env=env).out == site.line(wheels[1])
    pick("p<3", env={**env, "PIP_NO_INDEX": "1"}, status=3)


UV_SETTINGS = {
    "variable": ({"UV_INDEX": "lab={url}/a {url}/b"}, {}),
    "best match": ({"UV_INDEX": "{url}/a {url}/b", "UV_INDEX_STRATEGY": "unsafe-best-match"}, {}),
    "older variables": ({"UV_INDEX_URL": "{url}/b", "UV_EXTRA_INDEX_URL": "{url}/none"}, {}),
    "links": ({"UV_FIND_LINKS": "{url}/b/p/"}, {}),
    "user": ({}, {"../home/.config/uv/uv.toml": 'index-url = "{url}/a"'}),
    "project over user": (
        {},
        {
            "../home/.config/uv/uv.toml": '[[index]]\nurl = "{url}/b"',
            "pyproject.toml": '[[tool.uv.index]]\nurl = "{url}/a"',
        },
    ),
    "explicit": ({}, {"uv.toml": '[[index]]\nname = "b"\nurl = "{url}/b"\nexplicit = true'}),
    "flat": ({}, {"uv.toml": '[[index]]\nurl = "{url}/a/p/"\nformat = "flat"'}),
    "pip table": ({}, {"uv.toml": 'index-url = "{url}/b"\n[pip]\nindex-url = "{url}/a"'}),
    "no index": ({}, {"uv.toml": 'no-index = true\nfind-links = ["{url}/a/p/"]'}),
}


@pytest.mark.parametrize("case", UV_SETTINGS)
def test_uvs_settings_give_the_version_that_uv_takes(pick, case):
    site, (variables, files) = pick.site, UV_SETTINGS[case]
    for number, place in enumerate(["/simple", "/a", "/b"], 1):
        site.index(pure(f"p-{number}.0"), at=place)
    write_files(pick.khub.home, {"xdg/uv/uv.toml": f'index-url = "{site.url}/simple"'})
    write_files(pick.khub.cwd, {path: text.format(url=site.url) for path, text in files.items()})
    env = {name: text.format(url=site.url) for name, text in variables.items()}
    env["UV_DEFAULT_INDEX"] = None

    by_uv = pick.khub.run("uv", "pip", "install", "--dry-run", "p", env=env).err.split()[-1]

    assert "p==" + pick("p", "--json", env=env).json["wheels"][0]["version"] == by_uv


def test_an_index_after_the_one_that_has_the_name_is_not_asked(pick):
    pick("p", env={"UV_INDEX": pick.site.index(pure("p-1.0"), at="/private")})

    assert "/simple/p/" not in [request.path for request in pick.site.requests]


@pytest.mark.parametrize("way", ["flag", "pip", "uv", "uv variables", "uv auth", "netrc", "both"])
def test_a_login_goes_to_its_index_and_to_no_other_origin(pick, wheel_sites, way):
    private, files = wheel_sites(), wheel_sites()
    private.authorization = BASIC
    linked, redirected = built("natten-2.0", cuda=12), built("natten-1.0")
    index = private.index(linked, redirected, metadata=True)
    page = private.pages["/simple/natten/"]
    page.body = page.body.replace(b"../../files/natten-2", f"{files.url}/files/natten-2".encode())
    files.host(linked)
    moved = Response(302, headers={"Location": files.host(redirected)})
    private.pages[f"/files/{redirected.file}"] = moved
    arguments, env = [], {"UV_DEFAULT_INDEX": index}
    if way == "flag":
        arguments = ["--index", with_login(index)]
    elif way == "pip":
        pick.use_pip()
        env = {"PIP_INDEX_URL": with_login(index)}
    elif way == "uv":
        env = {"UV_DEFAULT_INDEX": with_login(index)}
    elif way == "uv variables":
        env = {"UV_DEFAULT_INDEX": f"my-lab={index}", "UV_INDEX_MY_LAB_USERNAME": "me"}
        env["UV_INDEX_MY_LAB_PASSWORD"] = "s3cr@t"
    elif way == "uv auth":
        pick.khub.run("uv", "auth", "login", index, "-u", "me", "--password", "s3cr@t")
    elif way == "netrc":
        (pick.khub.home / ".netrc").write_text('default login me password "s3cr@t"')
    else:
        arguments, env = ["--index", index], {"UV_DEFAULT_INDEX": with_login(index)}

    done = pick("natten", "-v", *arguments, env=env)

    assert done.out == private.line(redirected)
    assert len(files.downloads) == 2
    assert not any("authorization" in each.headers for each in files.requests + pick.site.requests)
    kept = [path.read_bytes() for path in pick.khub.home.glob(".cache/khub/*/*") if path.is_file()]
    assert "s3cr" not in done.err and not any(b"s3cr" in text for text in kept)


def test_a_refused_or_unreadable_login_is_not_shown(pick):
    pick.site.authorization = "Basic other"

    refused = pick("p", "--index", with_login(pick.site.url), status=4)
    unreadable = pick("p", "--index", "http://me:s3cr/t@127.0.0.1:1/simple", status=2)

    assert "status 401" in refused.err
    assert "s3cr" not in refused.err + unreadable.err
