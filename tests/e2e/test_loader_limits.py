"""What makes the loader refuse a library whose symbols are all there, beside the real loader."""

import platform
import shutil
import subprocess

import pytest

from support.binaries import calling, library, provider
from support.builds import write_files
from support.cli import KHUB
from support.trials import OPEN_LIBRARY, import_error, verdict_of

GLIBC = tuple(map(int, platform.libc_ver()[1].split(".")))
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
BESIDE = ("-Wl,--enable-new-dtags,-rpath,$ORIGIN",)
X86 = "torch213-cxx11-cpu-x86_64-linux"


def offer(user, content, **others):
    files = {"__init__.py": OPEN_LIBRARY, "_k.so": content, **others}
    user.offer("acme/kernel", files=files)
    return files


def thread_local(size, model, **options):
    source = f"__thread char block[{size}]; char* get(void) {{ return block; }}"
    return library(source, flags=(f"-ftls-model={model}",), **options)


def marked(level):
    """An x86-64 library with the note that `ld -z x86-64-vN` writes."""
    note = f'4, 16, 5\\n.asciz \\"GNU\\"\\n.long 0xc0008002, 4, {1 << level - 1}, 0'
    source = f'__asm__(".section .note.level,\\"a\\",@note\\n.balign 8\\n.long {note}");'
    flags = ("-target", "x86_64-linux-gnu", "-nostdlib", "-fuse-ld=lld")
    return library(source, flags=flags, compiler="clang-19")


@pytest.mark.parametrize(
    "level, features, verdict, cause",
    [
        (4, ",feature.avx512f=false", "no", "x86-64-v4, and the CPU lacks avx512f"),
        (4, ",feature.avx2=false", "no", "lacks avx2"),
        (3, ",feature.avx2=false,glibc=2.28", "unproven", "lacks avx2"),
        (3, "", "unproven", "does not give its `feature.avx2`"),
        (3, ",feature.avx2=true,feature.avx512f=false", "yes", ""),
        (2, "", "yes", ""),
    ],
)
def test_an_isa_level_is_compared_with_the_cpu(user, level, features, verdict, cause):
    files = {"_k.so": marked(level)}
    user.offer("acme/kernel", [X86.replace("213", "29")], files=files)
    found, said = verdict_of(user, "--target", f"cpu,machine=x86_64,torch=2.9{features}")
    assert found == verdict and cause in said


@pytest.mark.parametrize(
    "linked_for, pages, verdict, cause",
    [
        (4096, ",page_size=65536", "no", "the machine has pages of 64"),
        (16384, ",page_size=65536", "no", "linked for pages of 16"),
        (4096, "", "unproven", "does not give its `page_size`"),
        (4096, ",page_size=4096", "yes", ""),
        (65536, "", "yes", ""),
    ],
)
def test_an_aarch64_library_must_suit_the_machines_pages(user, linked_for, pages, verdict, cause):
    flags = ("-target", "aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld")
    content = library(flags=(*flags, f"-Wl,-z,max-page-size={linked_for}"), compiler="clang-19")
    user.offer("acme/kernel", ["torch29-cxx11-cpu-aarch64-linux"], files={"_k.so": content})
    found, said = verdict_of(user, "--target", f"cpu,machine=aarch64,torch=2.9{pages}")
    assert found == verdict and cause in said


def test_an_executable_stack_is_judged_by_each_targets_glibc(user):
    files = offer(user, library(flags=("-Wl,-z,execstack",)))
    assert bool(import_error(user, files)) == (GLIBC >= (2, 41))
    assert verdict_of(user, "--target", "cpu,glibc=2.40")[0] == "yes"
    # The link that was made for that target does not answer for this one.
    verdict, said = verdict_of(user, "--target", "cpu,glibc=2.41")
    assert verdict == "no" and "executable stack, which glibc 2.41 refuses" in said
    allowed = {"GLIBC_TUNABLES": "glibc.rtld.execstack=2"}
    assert verdict_of(user, "--target", "cpu,glibc=2.41", env=allowed)[0] == "yes"


def test_a_library_that_the_build_carries_counts_too(user):
    inner = library("int f(void) { return 1; }", soname="libf.so", flags=("-Wl,-z,execstack",))
    offer(user, library(calling("f"), links=(inner,), flags=BESIDE), **{"libf.so": inner})
    verdict, said = verdict_of(user, "--target", "cpu,glibc=2.41")
    assert verdict == "no" and "`libf.so` needs an executable stack" in said


@pytest.mark.parametrize(
    "size, model, tunables, verdict",
    [
        (1024, "initial-exec", "", "yes"),
        (2048, "initial-exec", "", "no"),
        (2048, "initial-exec", "glibc.rtld.optional_static_tls=0x1000", "yes"),
        (1 << 20, "global-dynamic", "", "yes"),
    ],
)
def test_static_tls_must_fit_in_what_the_loader_keeps(user, size, model, tunables, verdict):
    env = {"GLIBC_TUNABLES": tunables}
    error = import_error(user, offer(user, thread_local(size, model)), env)
    assert ("static TLS" in error) == (verdict == "no")
    found, said = verdict_of(user, env=env)
    assert found == verdict and ("static TLS" in said) == (verdict == "no")


def test_static_tls_adds_up(user):
    other = library(
        "static __thread char own[1200]; char* other(void) { return own; }",
        soname="libother.so",
        flags=("-ftls-model=initial-exec",),
    )
    source = "__thread char block[1200]; char* get(void) { return block; }"
    kernel = library(source, links=(other,), flags=("-ftls-model=initial-exec", *BESIDE))
    assert "static TLS" in import_error(user, offer(user, kernel, **{"libother.so": other}))
    assert verdict_of(user)[0] == "unproven"


def test_using_anothers_static_variable_makes_no_block_static(user):
    source = """
        extern __thread int errno __attribute__((tls_model("initial-exec")));
        __thread char block[1 << 20];
        char* get(void) { return block + errno; }"""
    assert import_error(user, offer(user, library(source))) == ""
    assert verdict_of(user)[0] == "yes"


@pytest.mark.parametrize("target", [(), ("--target", "cpu,torch=2.13,python=3.99")])
def test_a_git_lfs_pointer_is_named(user, target):
    assert import_error(user, offer(user, POINTER))
    verdict, said = verdict_of(user, *target)
    assert verdict == "no" and "`_k.so` is only a Git LFS pointer" in said


def test_a_needed_library_that_is_a_pointer_is_named_by_its_path_in_the_build(user):
    kernel = library(calling("f"), links=(provider("libneeded.so", "f"),), flags=BESIDE)
    assert import_error(user, offer(user, kernel, **{"libneeded.so": POINTER}))
    verdict, said = verdict_of(user)
    assert verdict == "no" and "but `libneeded.so` is only a Git LFS pointer" in said


def test_a_noexec_cache_refuses_libraries_unless_they_are_copied(user):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("needs a private mount namespace")
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,noexec "$0" && exec "$@"'

    def on_noexec(*command, status=0):
        result = user.khub.run(
            "unshare", "-rm", "sh", "-c", mount, user.khub.cache, *command, status=status
        )
        return result.err + result.out

    offer(user, library())
    user.install("acme/kernel")
    assert "failed to map" in on_noexec(user.venv.python, "-c", "import kernel", status=1)
    assert "noexec" in on_noexec(KHUB, "doctor", status=1)
    assert "noexec" in on_noexec(KHUB, "install", "acme/kernel", status=3)
    on_noexec(KHUB, "install", "acme/kernel", "--link-mode", "copy")
    on_noexec(user.venv.python, "-c", "import kernel")
    on_noexec(KHUB, "install", "acme/kernel")


@pytest.mark.parametrize("versions", [(None, None), ("V2", "V1")], ids=["symbol", "version"])
def test_a_library_on_the_search_path_that_hides_the_right_one_is_named(user, tmp_path, versions):
    right = provider("libv.so.1", "newer", version=versions[0])
    files = offer(
        user, library(calling("newer"), links=(right,), flags=BESIDE), **{"libv.so.1": right}
    )
    old = {"libv.so.1": provider("libv.so.1", "older", version=versions[1])}
    env = {"LD_LIBRARY_PATH": write_files(tmp_path / "old", old)}
    assert import_error(user, files, env) and not import_error(user, files)
    verdict, said = verdict_of(user, env=env)
    assert verdict == "no" and f"`{tmp_path}/old/libv.so.1` hides" in said
    assert verdict_of(user)[0] == "yes"


def test_a_library_that_breaks_torch_itself_is_named_for_pure_python(user, tmp_path):
    right = provider("libjit.so.1", "jit_v2")
    flags = ("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../nvidia/jit/lib",)
    torch = {
        "torch/__init__.py": OPEN_LIBRARY.replace("_k.so", "_C.abi3.so"),
        "torch/_C.abi3.so": library(calling("jit_v2"), links=(right,), flags=flags),
        "nvidia/jit/lib/libjit.so.1": right,
    }
    write_files(user.venv.site, torch)
    files = {"__init__.py": "import torch"}
    user.offer("acme/kernel", ["torch-cpu"], files=files)
    old = write_files(tmp_path / "old", {"libjit.so.1": provider("libjit.so.1", "jit_v1")})
    assert "jit_v2" in import_error(user, files, {"LD_LIBRARY_PATH": old})
    verdict, said = verdict_of(user, env={"LD_LIBRARY_PATH": old})
    assert verdict == "unproven" and "needs `jit_v2`" in said and "off LD_LIBRARY_PATH" in said
    assert verdict_of(user)[0] == "yes"


def test_doctor_reports_a_kernel_that_stopped_linking(user, tmp_path):
    vendor = provider("libv.so.1", "f")
    user.khub.env["LD_LIBRARY_PATH"] = write_files(tmp_path / "toolkit", {"libv.so.1": vendor})
    offer(user, library(calling("f"), links=(vendor,)))
    assert verdict_of(user)[0] == "yes"
    user.khub("doctor")
    shutil.rmtree(tmp_path / "toolkit")
    assert "`_k.so` needs libv.so.1" in user.khub("doctor", status=1).out


def test_a_cache_without_symlinks_is_named(user, tmp_path):
    refuse = library("#include <errno.h>\nint symlink() { errno = EPERM; return -1; }")
    env = {"LD_PRELOAD": write_files(tmp_path, {"refuse.so": refuse}) / "refuse.so"}
    user.offer("acme/kernel")
    said = user.refused("acme/kernel", status=1, env=env)
    assert "needs a file system with symlinks" in said and "`--cache`" in said
    assert "has no symlinks" in user.khub("doctor", status=1, env=env).out
