"""Where settings come from, where tokens go, and what `khub doctor` says of both."""

import pytest

from support.plain_hub import PlainHub


def finding(khub, subject, *arguments, **options):
    report = khub.json("doctor", "--offline", *arguments, status=None, **options)
    (found,) = [one for one in report["findings"] if one["subject"] == subject]
    return found["value"], found["source"]


def tokens_sent(hub):
    return {request.token for request in hub.requests} - {None, ""}


@pytest.fixture
def other_hub():
    with PlainHub() as hub:
        yield hub


def test_the_hub_follows_the_order_of_precedence(khub):
    assert finding(khub, "hub", env={"HF_ENDPOINT": None}) == ("https://huggingface.co", "default")
    assert finding(khub, "hub")[1] == "HF_ENDPOINT"
    config = khub.write_config('hub = "http://127.0.0.1:2/"\n')
    assert finding(khub, "hub") == ("http://127.0.0.1:2", str(config))
    (khub.cwd / "khub.toml").write_text('hub = "http://127.0.0.1:3"\n')
    assert finding(khub, "hub") == ("http://127.0.0.1:3", str(khub.cwd / "khub.toml"))
    variable = {"KHUB_HUB": "http://127.0.0.1:4"}
    assert finding(khub, "hub", env=variable)[1] == "KHUB_HUB"
    assert finding(khub, "hub", "--hub", "http://127.0.0.1:5", env=variable)[1] == "--hub"


def test_the_users_hub_names_beat_the_projects(khub):
    khub.write_config('[hubs]\ncorp = "http://127.0.0.1:2"\n')
    (khub.cwd / "khub.toml").write_text('hub = "corp"\n[hubs]\ncorp = "http://127.0.0.1:3"\n')
    assert finding(khub, "hub")[0] == "http://127.0.0.1:2"
    assert "did you mean `corp`?" in khub("info", "a", "--hub", "crop", status=2).err


def test_the_cache_is_hugging_faces(khub):
    env = {"HF_HUB_CACHE": None, "HF_HOME": "~/$PLACE/hf", "PLACE": "x"}
    assert khub("cache", "dir", env=env).out.strip() == f"{khub.home}/x/hf/hub"
    assert khub("cache", "dir", env={"KERNELS_CACHE": "/k"}).out.strip() == "/k"


def test_a_cache_below_a_tilde_is_in_the_home_folder(khub):
    assert finding(khub, "cache", "--cache=~/c")[0].startswith(f"{khub.home}/c ")
    assert finding(khub, "cache", env={"KHUB_CACHE": "~/c"})[0].startswith(f"{khub.home}/c ")


def test_an_empty_or_unclear_setting_is_refused(khub):
    assert "`--cache=` has no value" in khub("list", "--cache=", "--offline", status=2).err
    assert "empty name" in khub("list", "--cache", "", status=2).err
    assert "not 1 or 0" in khub("info", "a/b", env={"KHUB_OFFLINE": "y"}, status=2).err


def test_doctor_names_the_source_that_gave_the_environment(khub, environments):
    base = {"CONDA_PREFIX": environments.empty().path, "CONDA_DEFAULT_ENV": "base"}
    assert finding(khub, "python", env=base)[1] == "CONDA_PREFIX"
    environments.empty(khub.cwd / ".venv")
    assert finding(khub, "python", env=base)[1] == ".venv"


def test_hugging_faces_token_goes_only_to_its_endpoint(user, other_hub):
    user.offer("acme/gelu")
    user.khub.env["HF_TOKEN"] = user.hub.token
    user.khub("info", "acme/gelu")
    user.khub("info", "acme/gelu", "--hub", other_hub.url, status=3)
    assert tokens_sent(user.hub) == {user.hub.token}
    assert tokens_sent(other_hub) == set()


def test_a_hub_that_only_a_project_names_gets_no_token_no_trust_and_its_own_cache(user, other_hub):
    user.hub, known = other_hub, user.hub
    user.offer("acme/gelu")
    (user.khub.cwd / "khub.toml").write_text(f'hub = "{other_hub.url}"\n')
    user.khub.env |= {"KHUB_TOKEN": known.token, "HF_TOKEN": known.token}
    user.refused("acme/gelu", status=5)
    assert "/.khub-hubs/" in user.install("acme/gelu", "--trust")["path"]
    assert not (user.khub.cache / "kernels--acme--gelu").exists()
    assert tokens_sent(other_hub) == set()


def test_a_token_does_not_travel_over_plain_http_unless_the_config_allows_it(khub):
    # `doctor --offline` tells whether it would travel, with no request to this made-up host.
    env = {"KHUB_TOKEN": "secret", "KHUB_HUB": "http://hub.invalid"}
    assert finding(khub, "token", env=env) == ("none", None)
    khub.write_config('[hubs]\nlab = { url = "http://hub.invalid", plain-http = true }\n')
    assert finding(khub, "token", env=env) == ("set", "KHUB_TOKEN")


def test_a_bad_or_newer_config_is_refused_with_its_place(khub):
    config = khub.write_config('\ncahce = "/x"\n')
    said = khub("list", status=2).err
    assert f"{config}:2:1: unknown key `cahce`" in said
    assert "did you mean `cache`?" in said
    khub.write_config("format = 2\nfuture = true\n")
    assert "newer khub" in khub("list", status=2).err


def test_doctor_is_content_with_a_sound_machine(user, hardware):
    user.has_cuda_torch()
    out = user.khub("doctor", env=hardware.nvidia(["9.0"])).out
    for words in ("sm_90", "driver 13.0", "2.13.0 for cuda 12.8", "[VIRTUAL_ENV]", "No problems"):
        assert words in out


@pytest.mark.parametrize(
    ("toolkit", "machine", "subject", "words"),
    [
        (None, {}, "torch", "is not used"),
        ("13.0", {"driver": "12.4"}, "torch", "12.4"),
        ("12.8", {"init": 803}, "cuda", "reboot"),
    ],
)
def test_doctor_gives_each_problem_with_its_fix(user, hardware, toolkit, machine, subject, words):
    user.has_cuda_torch(toolkit)
    report = user.khub.json("doctor", env=hardware.nvidia(["9.0"], **machine), status=1)
    (problem,) = report["problems"]
    assert problem["subject"] == subject
    assert problem["fix"]
    assert words in problem["message"] + problem["fix"]


def test_doctor_goes_on_after_a_part_fails(user):
    report = user.khub.json("doctor", env={"KHUB_TOKEN": "wrong"}, status=1)
    assert [problem["subject"] for problem in report["problems"]] == ["hub"]
    assert "cache" in [one["subject"] for one in report["findings"]]
    assert "wrong" not in str(report)
