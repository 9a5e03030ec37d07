import html
import json
import re
from urllib.parse import urlencode

import pytest

from support.builds import release_files
from support.publishing import Author
from support.sigstore_instance import ISSUER, REPOSITORY

WEB = "/kernels/acme/fused-norm"
NEW = "torch213-cxx11-cu130-x86_64-linux"
BROKEN = "torch212-cxx11-cu130-x86_64-linux"
VARIANTS = {
    NEW: ["8.0", "9.0a"],
    BROKEN: ["8.0", "9.0a"],
    "torch213-cxx11-cu130-aarch64-linux": ["9.0a"],
    "torch213-cxx11-cu126-x86_64-linux": ["7.0", "8.0"],
    "torch212-cxx11-cu126-x86_64-linux": ["7.0", "8.0"],
    "torch213-cxx11-rocm72-x86_64-linux": ["gfx942"],
    "torch213-cxx11-cpu-x86_64-linux": None,
    "tvm-ffi01-cu130-x86_64-linux": None,
}
CARD = """---
license: apache-2.0
---
# Fused norm

RMS normalisation with the residual added in the same pass.

```python
out = fused_norm.rms_norm(x, weight, 1e-6)
```
"""
OPERATIONS = {"rms_norm": "rms_norm(Tensor x, Tensor weight, float eps) -> Tensor"}
MARKUP = "\"'><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


def advisories(commit, variant, reason, **more):
    yank = {"commit": commit, "variant": variant, "reason": reason, **more}
    return {"khub-advisories.json": json.dumps({"format": 1, "yanks": [yank]})}


@pytest.fixture
def site(registry):
    old = release_files("fused-norm", {"torch211-cxx11-cu128-x86_64-linux": ["12.0"]})
    registry.publish("acme/fused-norm", old)
    metadata = {"khub": {"operations": OPERATIONS}}
    files = release_files("fused-norm", VARIANTS, 2, metadata=metadata)
    commit = registry.publish("acme/fused-norm", files, "v2")
    notes = advisories(commit, BROKEN, "wrong results for bfloat16")
    registry.publish("acme/fused-norm", {"README.md": CARD, **notes}, "main")
    registry.publish("acme/rope", release_files("rope", {"torch-rocm": ["gfx1100"]}))
    registry.publish("zeta/pure", release_files("pure", ["torch-universal"]))
    return registry


@pytest.fixture
def marked_up(registry):
    """A kernel with markup in every text that its publisher chooses."""
    variant = "torch-cpu"
    metadata = {"license": MARKUP, "khub": {"operations": {MARKUP[:40]: MARKUP}}}
    files = release_files("x", {variant: [MARKUP], "<img src=x>": None}, metadata=metadata)
    commit = registry.publish("acme/x", {**files, "page.html": MARKUP})
    card = f"Text {MARKUP}\n\n[go](javascript:document.title='ran') ![i]({registry.url}/image)"
    registry.publish("acme/x", {"README.md": card, **advisories(commit, variant, MARKUP)}, "main")
    return registry


def text_of(page, pattern):
    """The text within each match of a pattern that has one group."""
    parts = re.findall(pattern, page, re.DOTALL)
    return [" ".join(html.unescape(re.sub("<.*?>", " ", part)).split()) for part in parts]


def test_search_finds_by_words_backend_device_and_operation(site):
    def found(**form):
        return text_of(site.get("/?" + urlencode(form)).text, "<h2>(.*?)</h2>")

    norm, rope, pure = "acme/fused-norm", "acme/rope", "zeta/pure"
    assert found() == [norm, rope, pure]
    assert found(q="Residual acme") == found(op="RMS") == found(q="rms_norm") == [norm]
    assert found(backend="cuda") == found(device="amd/mi300x") == [norm, pure]
    assert found(device="amd/rx-7900-xtx") == [rope, pure]
    assert found(q="rope", backend="cuda") == []
    site.publish("kernels-community/rotary", release_files("rotary", ["torch-cpu"]))
    assert found(op="apply_rotary") == ["kernels-community/rotary"]
    site.get("/?device=@/etc/hostname", 400)


def test_a_kernels_page_has_its_card_versions_grid_and_yanks(site):
    page = site.get(WEB).text
    assert text_of(page, '<pre id="install">(.*?)</pre>') == [
        f"khub install acme/fused-norm@2 --hub {site.url}"
    ]
    assert text_of(page, '"Versions">(.*?)</nav>') == ["v2 v1"]
    assert text_of(page.partition("</table>")[0], "<tr>(.*?)</tr>") == [
        "cpu cuda 12.6 cuda 13.0 rocm 7.2",
        "Torch 2.13 x86_64 x86_64 aarch64 x86_64 x86_64",
        "Torch 2.12 \u2013 x86_64 x86_64 \u2013",
        "tvm-ffi 0.1 \u2013 \u2013 x86_64 \u2013",
    ]
    assert text_of(page, 'yank">(.*?)</p>') == [f"Yanked: {BROKEN} : wrong results for bfloat16"]
    assert "<h3>Fused norm</h3>" in page
    assert "license:" not in page
    assert "Yanked" not in site.get(f"{WEB}/tree/v1").text


@pytest.mark.parametrize(
    ("device", "frameworks", "verdict"),
    [
        ("nvidia/h100", {"torch": "2.13", "cuda": "13.0"}, "yes"),
        ("nvidia/v100", {"torch": "2.13", "cuda": "12.8"}, "yes"),
        ("nvidia/b200", {"torch": "2.13", "cuda": "13.0"}, "no"),
        ("nvidia/h100", {"torch": "2.12", "cuda": "13.0"}, "no"),
        ("nvidia/h100", {"tvm_ffi": "0.1"}, "unproven"),
        ("amd/mi300x", {"torch": "2.13", "rocm": "7.2"}, "yes"),
        ("cpu", {"torch": "2.13"}, "yes"),
    ],
)
def test_will_it_run_answers_as_the_client_does(site, khub, device, frameworks, verdict):
    form = {"toolkit" if key in ("cuda", "rocm") else key: v for key, v in frameworks.items()}
    page = site.get(f"{WEB}?" + urlencode({"device": device, **form})).text
    assert text_of(page, 'id="verdict">(.*?)<') == [verdict]

    target = ",".join([device, "machine=x86_64", *map("=".join, frameworks.items())])
    why = khub.use_hub(site.url).json("why", "acme/fused-norm@2", "--target", target, status=None)
    assert text_of(page, 'id="chosen">(.*?)<') == ([why["chosen"]] if why["chosen"] else [])


def test_a_refusal_names_the_version_that_fits_and_a_mistake_is_explained(site):
    page = site.get(f"{WEB}?device=nvidia/rtx-5090&torch=2.11.0%2Bcu128&toolkit=12.8").text
    assert "v1 runs there" in text_of(page, 'id="answer">(.*?)</div>')[0]
    page = site.get(f"{WEB}?device=cpu&torch=new").text
    assert text_of(page, 'id="mistake">(.*?)<') == ["`new` is not a version of Torch"]


def test_the_page_shows_what_khub_signed_and_yanked(registry, tmp_path, sigstore):
    author = Author(tmp_path / "author").use_hub(registry.url, registry.token)
    key, _, signer = author.new_key("acme")
    author.build(["torch-cpu", "torch-cuda"]).publish("--key", key)
    author("yank", "acme/gelu@1", "--variant", "torch-cuda", "--reason", "slow")
    page = registry.get("/kernels/acme/gelu/tree/v1").text
    assert text_of(page, 'id="signers".*?>(.*?)</ul>') == [f"2 builds: unchecked names {signer}"]
    assert text_of(page, 'yank">(.*?)</p>') == ["Yanked: torch-cuda : slow"]

    # Neither a private Sigstore's word nor a broken bundle counts as verified.
    metadata = registry.get("/kernels/acme/gelu/resolve/v1/build/torch-cpu/metadata.json").body
    bundles = {"cpu": json.dumps(sigstore.sign(metadata)), "cuda": "{"}
    registry.publish(
        "acme/gelu", {f"build/torch-{k}/metadata.json.sigstore": v for k, v in bundles.items()}
    )
    states = text_of(registry.get("/kernels/acme/gelu/tree/v1").text, r"1 build: (<span.*?</span>)")
    assert states == ["invalid", "unchecked"]


def test_a_keyless_signature_is_verified_against_the_trusted_root(registries, tmp_path, sigstore):
    root = tmp_path / "root.json"
    root.write_text(json.dumps(sigstore.trusted_root()))
    registry = registries("--trusted-root", root)
    files = release_files("gelu", ["torch-cpu", "torch-cuda"])
    bundle = json.dumps(sigstore.sign(files["build/torch-cpu/metadata.json"]))
    files |= {f"build/torch-{kind}/metadata.json.sigstore": bundle for kind in ("cpu", "cuda")}
    registry.publish("acme/gelu", files)

    page = registry.get("/kernels/acme/gelu").text
    copied, sound = text_of(page, r"1 build: (.*?)</li>")
    assert sound == f"verified {REPOSITORY} via {ISSUER}"
    assert copied.startswith("invalid")


def test_serve_refuses_a_trusted_root_that_it_cannot_read(khub):
    (khub.cwd / "root.json").write_text("{")
    serve = ("serve", "registry", "--listen", "127.0.0.1:0", "--trusted-root", "root.json")
    assert "root.json" in khub(*serve, status=2).err


def test_a_mirror_shows_a_kernel_that_it_has_not_fetched_before(registries, plain_hub):
    plain_hub.add("acme/fused-norm", release_files("fused-norm", VARIANTS, files={"a.so": "\0"}))
    plain_hub.add("acme/fused-norm", {"README.md": CARD}, branch="main")
    mirror = registries("--upstream", plain_hub.url)
    page = mirror.get(f"{WEB}?device=nvidia/h100&torch=2.13&toolkit=13.0").text
    assert text_of(page, 'id="chosen">(.*?)<') == [NEW]
    assert not any(path.endswith(".so") for path in plain_hub.downloads())
    assert "acme/fused-norm" in mirror.get("/?q=residual&device=amd/mi300x").text


def test_markup_from_publishers_and_visitors_stays_text(marked_up):
    form = urlencode(dict.fromkeys(["q", "op", "backend", "torch", "toolkit"], MARKUP))
    for url in ["/", f"/?{form}", f"/kernels/acme/x?device=cpu&{form}", "/kernels/a/b/tree/%3Cimg"]:
        answer = marked_up.request("GET", url)
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert not re.search("<script|<img|javascript:", answer.text)
    raw = marked_up.get("/kernels/acme/x/resolve/v1/page.html").headers
    assert raw["Content-Type"] == "application/octet-stream"
    assert (raw["X-Content-Type-Options"], raw["Content-Disposition"]) == ("nosniff", "attachment")


@pytest.mark.full
@pytest.mark.parametrize("width", [1000, 360])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_visitor_without_javascript_finds_a_build(site, browser, tmp_path, width, scheme):
    browser.emulate(width, scheme)
    browser.open(site.url)
    browser.submit(q="norm", device="nvidia/h100")
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    browser.screenshot(tmp_path / "search.png")

    browser.click(".results a")
    browser.submit(device="nvidia/h100", torch="2.13", toolkit="13.0")
    assert browser.texts("#verdict, #chosen") == ["Yes", NEW]
    assert browser.evaluate("document.forms[0].elements.device.value") == "nvidia/h100"
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    background = browser.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", background)[0]) < 64) == (scheme == "dark")
    browser.screenshot(tmp_path / "kernel.png")


@pytest.mark.full
def test_a_browser_runs_and_fetches_nothing_of_a_publishers(marked_up, browser):
    browser.emulate(1000, scripts=True)
    browser.open(f"{marked_up.url}/kernels/acme/x")
    assert browser.evaluate("document.title") == "acme/x \u00b7 khub"
    assert MARKUP in browser.texts("#card")[0]
    assert browser.texts("script, img, a[href^=javascript]") == []
    fetched = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
    assert fetched == {f"{marked_up.url}/kernels/acme/x", f"{marked_up.url}/style.css"}


@pytest.mark.full
def test_signing_in_shows_private_kernels(registry, browser):
    registry.publish("acme/hidden", {"a": "1"}, private=True)
    token = registry.new_token("--name", "reader", "--read", "acme")
    browser.open(registry.url)
    assert browser.texts(".results h2") == []
    browser.open(registry.url.replace("//", f"//any:{token}@") + "/sign-in")
    browser.open(registry.url)
    assert browser.texts("header span, .results h2") == ["reader", "acme/hidden"]
