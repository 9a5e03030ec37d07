"""The manifests of docs/kubernetes.md are valid, and their containers work as local processes."""

import shlex
import socket
import subprocess
from urllib.parse import urlsplit

import kubernetes_validate
import pytest
import yaml

from support.builds import release_files, write_files
from support.cli import KHUB, ROOT
from support.images import mounted_as_volume, unpack_with_umoci
from support.pages import blocks_of
from support.projects import CUDA_BUILD, H100
from support.registry import Registry
from support.shared_storage import SharedStorage
from support.waiting import wait_until

BLOCKS = blocks_of(ROOT / "docs/kubernetes.md")
MANIFESTS = {
    f"{manifest['kind']}/{manifest['metadata']['name']}": manifest
    for block in BLOCKS
    if block.language == "yaml"
    for manifest in yaml.safe_load_all(block.text)
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_is_valid(name):
    kubernetes_validate.validate(MANIFESTS[name], "1.36", strict=True)


def run_container(khub, container, volume, values, **options):
    """`values` stand in for the page's hub, and for its secrets by their names."""
    (mount,) = container["volumeMounts"]
    values = {**values, mount["mountPath"]: volume}
    env = {"PATH": f"{KHUB.parent}:{khub.env['PATH']}", "HF_ENDPOINT": "http://127.0.0.1:1"}
    for variable in container["env"]:
        key = variable.get("value") or variable["valueFrom"]["secretKeyRef"]["name"]
        env[variable["name"]] = values[key]
    run = mounted_as_volume(khub, volume) if mount.get("readOnly") else khub.run
    return run(*container["command"], env=env, **options)


@pytest.fixture
def app(khub, registry, environments, hardware):
    """The program's image: a project, and an environment with Torch."""
    files = release_files("gelu", {CUDA_BUILD: ["9.0"]})
    registry.publish("acme/gelu", files, private=True)
    write_files(khub.cwd, {"serve.py": "import gelu\nprint(gelu.VARIANT)\n"})
    hub = {"KHUB_HUB": registry.url, "KHUB_TOKEN": registry.token}
    khub("target", "add", "h100", H100)
    khub("add", "acme/gelu", "--no-sync", env=hub)
    khub.env.update(environments.with_torch(cuda="13.0").variables, **hardware.none())
    return hub


def test_the_pod_with_an_image_volume_runs(khub, app, registry, hardware, tmp_path):
    khub("export", "--format", "oci", "-o", "image", env=app)
    volume = unpack_with_umoci(khub.cwd / "image", tmp_path / "volume")
    (container,) = MANIFESTS["Pod/with-volume"]["spec"]["containers"]
    khub.env.update(hardware.nvidia(["9.0"]))
    assert run_container(khub, container, volume, {}).out.strip() == CUDA_BUILD

    registry.publish("acme/gelu", release_files("gelu", {CUDA_BUILD: ["8.0", "9.0"]}))
    khub("update", env=app)
    assert "no sound copy" in run_container(khub, container, volume, {}, status=1).err


def test_the_pod_with_an_init_container_runs(khub, app, registry, hardware, tmp_path):
    pod, volume = MANIFESTS["Pod/with-init"]["spec"], tmp_path / "volume"
    volume.mkdir()
    token = registry.new_token("--read", "acme")
    values = {"https://kernels.example.com": registry.url, "khub-reader": token}
    run_container(khub, pod["initContainers"][0], volume, values)
    khub.env.update(hardware.nvidia(["9.0"]))
    assert run_container(khub, pod["containers"][0], volume, {}).out.strip() == CUDA_BUILD


@pytest.mark.full
def test_the_registrys_replicas_answer_their_probes(khub, postgres, s3, tmp_path):
    deployment = MANIFESTS["Deployment/khub-registry"]["spec"]
    (container,) = deployment["template"]["spec"]["containers"]
    shared = SharedStorage(postgres, s3)

    def localized(words, folder):
        places = {
            "/var/lib/khub": str(folder),
            "0.0.0.0:8080": "127.0.0.1:0",
            "postgresql://khub@postgres/khub": shared.database,
            "s3://kernels/prod?region=eu-west-1": shared.blobs,
        }
        for theirs, ours in places.items():
            words = [word.replace(theirs, ours) for word in words]
        assert shared.blobs in " ".join(words) and shared.database in " ".join(words)
        return [KHUB.with_name(words[0]), *words[1:]]

    # Clients would follow the public URL, which is not on this machine.
    arguments = [word for word in container["args"] if not word.startswith("--public-url=")]
    replicas = [Registry(tmp_path / f"pod{at}") for at in range(deployment["replicas"])]
    try:
        for replica in replicas:
            command = localized(container["command"] + arguments, replica.folder)
            env = {**replica.env, **s3.env}
            replica.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        for replica in replicas:
            replica.url = replica.process.stdout.readline().strip()

        def all_ready(status):
            path = container["readinessProbe"]["httpGet"]["path"]
            return all(replica.get(path, None).status == status for replica in replicas)

        assert all_ready(200)
        (admin_token,) = tmp_path.glob("pod*/admin-token")
        replicas[0].token = admin_token.read_text().strip()
        replicas[0].publish("acme/gelu", release_files("gelu", ["torch-universal"]), private=True)
        (script,) = (block.text for block in BLOCKS if block.text.startswith("kubectl exec"))
        words = shlex.split(script.replace("\\\n", "").partition(" -- ")[2])
        token = khub.run(*localized(words, replicas[1].folder), env=s3.env).out.strip()
        khub.use_hub(replicas[2].url, token)("install", "acme/gelu", "--target", "cpu,torch=2.13")

        postgres.stop()
        try:
            assert all_ready(503)
            for replica in replicas:
                socket.create_connection(("127.0.0.1", urlsplit(replica.url).port)).close()
        finally:
            postgres.start()
        wait_until(lambda: all_ready(200))
        assert [replica.stop() for replica in replicas] == [0] * len(replicas)
    finally:
        for replica in replicas:
            if replica.process:
                replica.kill()
