"""On names alone, khub chooses what the installed `kernels` package chooses."""

import json
import random

from support.cli import BUILD

TORCHES = ["2.6", "2.9", "2.10", "2.13"]
TOOLKITS = {
    "cpu": [None],
    "metal": [None],
    "neuron": [None],
    "cuda": ["11.8", "12.6", "12.8", "12.9", "13.0"],
    "rocm": ["6.4", "7.0", "7.1", "7.14"],
    "xpu": ["2025.2", "2025.3"],
}

PEER = """
import json, sys
from packaging.version import Version
from kernels._internals import backends, variants

KINDS = {"cpu": backends.CPU, "metal": backends.Metal, "neuron": backends.Neuron,
         "cuda": backends.CUDA, "rocm": backends.ROCm, "xpu": backends.XPU}
answers = []
for case in json.load(open(CASES)):
    target = case["target"]
    host = target.get("host", target)
    version = lambda key: Version(target[key]) if key in target else None
    toolkit = version(target["kind"])
    kept = [(name, variants.parse_variant(name)) for name in case["variants"]]
    names = {id(parsed): name for name, parsed in kept}
    def resolve(offered):
        fitting, _ = variants._resolve_variant_for_system(
            variants=offered, cpu=host["machine"], os=host["os"],
            selected_backend=KINDS[target["kind"]](*([toolkit] if toolkit else [])),
            torch_version=version("torch"), torch_cxx11_abi=target.get("cxx11_abi"),
            tvm_ffi_version=version("tvm_ffi"), macos_version=Version("26.0"),
            python_version=version("python"), free_threaded=target["free_threaded"],
            has_mlx=target["mlx"])
        return [names[id(variant)] for variant in fitting]
    offered = [parsed for _, parsed in kept]
    # The package's order is not total: of builds that tie it takes the one listed first.
    best = {resolve([one, *offered])[0] for one in offered} if resolve(offered) else {None}
    answers.append({"fitting": resolve(offered), "best": list(best)})
print(json.dumps(answers))
"""


def random_variant(rng, backend, machine):
    backend = backend if rng.random() < 0.8 else rng.choice(list(TOOLKITS))
    machine = machine if rng.random() < 0.9 else rng.choice(["x86_64", "aarch64"])
    system = f"{machine}-{'darwin' if backend == 'metal' else 'linux'}"
    toolkit = rng.choice(TOOLKITS[backend])
    if rng.random() < 0.1:
        uncompiled = [f"torch-{backend}", "torch-universal", f"mlx-{backend}", f"sdk-{backend}"]
        return rng.choice([*uncompiled, "sdk"])
    framework = rng.choice(["torch", "torch", "torch", "torch-stable-abi", "tvm-ffi", "sdk"])
    version = rng.choice(["0.1", "0.2"] if framework == "tvm-ffi" else TORCHES)
    tag = rng.choice(["", "-cxx11", "-cxx98"]) if framework == "torch" else ""
    if framework != "sdk" and rng.random() < 0.7:
        token = ("cu" if backend == "cuda" else backend) + (toolkit or "")
        return f"{framework}{version}{tag}-{token}-{system}".replace(".", "")
    python = rng.choice(["3.9-abi3", "3.12-abi3", "3.15-abi3", "3.15-abi3t"])
    device = f"-{backend}" + (f"-{toolkit}" if toolkit else "")
    if framework == "sdk":
        return f"sdk{rng.choice([device, ''])}-cpython-{python}-{system}"
    return f"{framework}-{version}{tag}{device}-cpython-{python}-{system}"


def random_case(rng):
    backend = rng.choice(["cuda", "cuda", *TOOLKITS])
    host = {"kind": "cpu", "machine": rng.choice(["x86_64", "aarch64"])}
    host["os"] = "darwin" if backend == "metal" else "linux"
    target = dict(host) if backend == "cpu" else {"kind": backend, "host": host}
    target |= {"python": rng.choice(["3.10", "3.13", "3.15"]), "mlx": rng.random() < 0.3}
    target["free_threaded"] = rng.random() < 0.1
    if toolkit := rng.choice(TOOLKITS[backend]):
        target[backend] = toolkit
    if rng.random() < 0.85:
        target |= {"torch": rng.choice(TORCHES), "cxx11_abi": rng.random() < 0.7}
    if rng.random() < 0.5:
        target["tvm_ffi"] = "0.1"
    offered = {random_variant(rng, backend, host["machine"]) for _ in range(rng.randint(1, 24))}
    return {"target": target, "variants": sorted(offered)}


def test_a_thousand_random_cases_agree(khub, environments, tmp_path):
    rng = random.Random(20261)
    cases = [random_case(rng) for _ in range(1000)]
    file = tmp_path / "cases.json"
    file.write_text(json.dumps(cases))

    ours = khub.run(BUILD / "tests" / "choose_by_name", file).json
    peer = environments.real("kernels").run(f"CASES = {str(file)!r}\n{PEER}", khub.env)
    theirs = json.loads(peer)

    assert len(ours) == len(theirs) == 1000
    for case, our, their in zip(cases, ours, theirs):
        assert sorted(our["fitting"]) == sorted(their["fitting"]), case
        assert our["chosen"] in their["best"], case
    assert sum(len(answer["fitting"]) > 1 for answer in ours) > 400
    assert sum(answer["chosen"] is None for answer in ours) > 50
