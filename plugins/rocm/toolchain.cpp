
#include "base/version.hpp"
#include "sdk/compilers.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

// Torch kernels share their sources with CUDA, and rely on Torch's translation of them. A file is
// kept under its old name too, and written only if it changed, so that Ninja sees no needless work.
constexpr const char* hipify_script = R"(
import shutil, sys, tempfile
from pathlib import Path
from torch.utils.hipify.hipify_python import hipify

output, names = Path(sys.argv[1]), sys.argv[2:]
with tempfile.TemporaryDirectory() as folder:
    root = Path(folder).resolve()
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(name, root / name)
    results = hipify(
        project_directory=str(root), output_directory=str(root), includes=[str(root / "*")],
        extra_files=[str(root / name) for name in names], hipify_extra_files_only=True,
        is_pytorch_extension=True, show_progress=False)
    for name in names:
        result = results.get(str(root / name))
        translated = Path(result and result.hipified_path or root / name)
        content = translated.read_bytes()
        for path in (output / name, output / translated.relative_to(root)):
            if not path.is_file() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
)";

Strings find_hipcc() {
    const fs::path home = get_nonempty_variable("ROCM_PATH").value_or("/opt/rocm");
    for (const std::string& name : {(home / "bin/hipcc").string(), std::string("hipcc")}) {
        if (const auto command = find_compiler("HIPCXX", name)) {
            return *command;
        }
    }
    throw Error(Errc::failure, "there is no HIP compiler: `hipcc` was not found")
        .with_hint("install ROCm, and put `hipcc` in PATH or name it in HIPCXX");
}

Strings offload_flags(const Strings& archs) {
    Strings flags;
    for (const std::string& arch : archs) {
        flags.push_back("--offload-arch=" + arch);
    }
    return flags;
}

/// Without its features: `gfx90a` for `gfx90a:xnack-`.
std::string processor_of(const std::string& arch) {
    return arch.substr(0, arch.find(':'));
}

/// hipcc lists its archs nowhere, but names the first one that it refuses.
Strings compilable(const Strings& hipcc, Strings archs) {
    while (!archs.empty()) {
        const Strings arguments =
            hipcc + offload_flags(archs) + Strings{"-###", "-x", "hip", "-c", "/dev/null"};
        const ProcessResult result = run_process({.arguments = arguments});
        // What follows a semicolon is advice, which names another arch as an example.
        const std::string complaint = split(text_after(result.err, "error: "), ';').front();
        if (complaint.empty()) {
            break;
        }
        if (std::erase_if(archs, [&](const auto& arch) { return contains(complaint, arch); }) ==
            0) {
            throw Error(Errc::failure, fmt::format("`{}` cannot compile: {}", hipcc[0], complaint));
        }
    }
    return archs;
}

Value kernel_answers(const Value& request, const Strings& hipcc) {
    Strings devices;
    for (const Value& target : request.items_or_empty("targets")) {
        if (const auto arch = target.optional_string("arch")) {
            add_unique(devices, processor_of(*arch));
        }
    }
    const Strings usual = {"gfx906",  "gfx908",  "gfx90a",  "gfx942",  "gfx950",
                           "gfx1030", "gfx1100", "gfx1101", "gfx1200", "gfx1201"};
    Value answers = Value::array();
    for (const Value& kernel : request.items_or_empty("kernels")) {
        const Value* allowed = kernel.find("archs");
        const Strings& wanted = devices.empty() ? usual : devices;
        const Strings offered =
            compilable(hipcc, allowed != nullptr ? allowed->as_strings() : wanted);
        Strings archs = offered;
        std::erase_if(archs,
                      [&](const auto& arch) { return !contains(wanted, processor_of(arch)); });
        const bool fits = !archs.empty();
        if (!fits && !offered.empty()) {
            // The rest of the library refers to this table's symbols. And where no device was
            // named, the author's own archs are all there is to go by.
            archs = devices.empty() ? offered : Strings{offered.front()};
        }
        answers.push_back(
            Value::object({{"archs", archs},
                           {"flags", offload_flags(archs) + kernel.strings_or_empty("flags")},
                           {"fits", fits || (devices.empty() && !archs.empty())}}));
    }
    return answers;
}

}  // namespace

Value toolchain(const Value& request) {
    const Strings hipcc = find_hipcc();
    // With an arch, hipcc does not look for a GPU.
    const std::string version_text =
        ask_compiler(hipcc + Strings{"--offload-arch=gfx90a", "--version"});
    const auto version = Version::parse_prefix(text_after(version_text, "HIP version: "));
    if (!version) {
        throw Error(Errc::failure, fmt::format("`{}` is not hipcc", shell_join(hipcc)));
    }

    Strings command =
        hipcc + Strings{"-x",
                        "hip",
                        "-O3",
                        "-DNDEBUG",
                        "-fPIC",
                        "-fno-gpu-rdc",
                        fmt::format("-std=c++{}", request.at("cxx_standard").as_integer())};
    Value language = Value::object({{"extensions", Strings{".hip", ".cu"}},
                                    {"flags", "device"},
                                    {"unsafe_in_paths", "$`\" "}});
    if (is_for_torch(request)) {
        command = command + Strings{"-DENABLE_FP8", "-DHIPBLAS_V2", "-DCUDA_HAS_FP16=1",
                                    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1"};
        language.set("translate", Strings{request.at("python").at("interpreter").as_string(), "-c",
                                          hipify_script});
    }
    language.set("command", command + words_of_variable("HIPFLAGS"));

    Strings includes;
    Strings link_flags = torch_library_flags(request, {"torch_hip", "c10_hip"});
    const fs::path home = fs::canonical(hipcc[0]).parent_path().parent_path();
    if (home != "/usr") {
        includes.push_back((home / "include").string());
        link_flags.push_back("-L" + (home / "lib").string());
    }
    return Value::object({{"toolkit", version->major_minor().to_string()},
                          {"identity", version_text},
                          {"languages", Value::array({language})},
                          {"defines", Strings{"ROCM_KERNEL", "USE_ROCM=1", "__HIP_PLATFORM_AMD__"}},
                          {"includes", includes},
                          {"link_flags", link_flags + Strings{"-lamdhip64"}},
                          {"kernels", kernel_answers(request, hipcc)}});
}

}  // namespace khub::plugin
