#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cuda/capability.hpp"
#include "sdk/compilers.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

struct ChosenArchs {
    /// As manifests and metadata spell them: `8.0`, `9.0a`, `12.0+PTX`.
    Strings archs;
    /// nvcc's options for them.
    Strings flags;
    bool fits = true;
};

/// kernel-builder's choices, so that a build covers the GPUs that users of the Hub expect.
Strings usual_archs(const Version& toolkit) {
    if (toolkit >= Version{13}) {
        return {"7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "11.0", "12.0", "12.1+PTX"};
    }
    if (toolkit >= Version{12, 8}) {
        return {"7.0", "7.2", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "10.1", "12.0+PTX"};
    }
    return {"7.0", "7.2", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0+PTX"};
}

DeclaredArch read_arch(const std::string& text) {
    const auto arch = DeclaredArch::parse(text);
    if (!arch) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a CUDA capability", text))
            .with_hint("write `cuda-capabilities` like 8.0, 9.0a or 12.0+PTX");
    }
    return *arch;
}

/// The newest first; and of one capability, the code that may use the most instructions.
std::vector<DeclaredArch> compilable(const Strings& archs, const std::vector<Capability>& known) {
    std::vector<DeclaredArch> result;
    for (const std::string& text : archs) {
        const DeclaredArch arch = read_arch(text);
        if (std::ranges::count(known, arch.capability) > 0) {
            result.push_back(arch);
        }
    }
    std::ranges::stable_sort(result, std::greater(), [](const DeclaredArch& arch) {
        return std::pair(arch.capability, std::string_view("\0fa", 3).find(arch.suffix));
    });
    return result;
}

void add_arch(ChosenArchs& chosen, const DeclaredArch& arch) {
    const auto [major, minor] = arch.capability;
    const std::string suffix(arch.suffix != 0 ? 1 : 0, arch.suffix);
    chosen.archs.push_back(
        fmt::format("{}.{}{}{}", major, minor, suffix, arch.has_ptx ? "+PTX" : ""));
    const std::string name = fmt::format("{}{}{}", major, minor, suffix);
    chosen.flags.push_back(fmt::format("-gencode=arch=compute_{0},code=sm_{0}", name));
    if (arch.has_ptx) {
        chosen.flags.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", name));
    }
}

/// What to compile a kernel table for.
///
/// `allowed` is its `cuda-capabilities`, `known` what the compiler can produce, and `devices` the
/// GPUs to serve, or none for all that it allows. A table that fits no device still
/// gets one arch, since the rest of the library refers to its symbols.
ChosenArchs choose_archs(const std::optional<Strings>& allowed, const Version& toolkit,
                         const std::vector<Capability>& known, std::vector<Capability> devices) {
    Strings offered = allowed.value_or(usual_archs(toolkit));
    if (!allowed) {
        for (const Capability& device : devices) {
            offered.insert(offered.begin(), device.arch());
        }
    }
    const std::vector<DeclaredArch> candidates = compilable(offered, known);
    if (devices.empty()) {
        // An author's own list counts in full, as far as the compiler knows it.
        for (const DeclaredArch& arch : candidates) {
            devices.push_back(arch.capability);
        }
    }

    std::set<std::size_t, std::greater<>> taken;
    for (const Capability& device : devices) {
        const auto best = std::ranges::find_if(candidates, [&](const DeclaredArch& arch) {
            return arch.machine_code_on(device) != DeclaredArch::Reach::fails ||
                   (arch.has_ptx && arch.ptx_reaches(device));
        });
        if (best != candidates.end()) {
            taken.insert(static_cast<std::size_t>(best - candidates.begin()));
        }
    }
    ChosenArchs chosen;
    chosen.fits = !taken.empty();
    if (!chosen.fits && !candidates.empty()) {
        taken.insert(candidates.size() - 1);
    }
    for (const std::size_t index : taken) {
        add_arch(chosen, candidates[index]);
    }
    return chosen;
}

struct Nvcc {
    Strings command;
    std::string version_text;
    Version version;

    explicit Nvcc(Strings words)
        : command(std::move(words)), version_text(ask_compiler(command + Strings{"--version"})) {
        const auto release = Version::parse_prefix(text_after(version_text, "release "));
        if (!release) {
            throw Error(Errc::failure, fmt::format("`{}` is not nvcc", shell_join(command)));
        }
        version = release->major_minor();
    }
};

/// The folders of NVIDIA's Python packages: `cu13`, or for CUDA 12 `cublas`, `cuda_runtime`, ...
std::vector<fs::path> wheel_folders(const Value& request) {
    std::vector<fs::path> folders;
    const Value* python = request.find("python");
    for (const std::string& site :
         python != nullptr ? python->strings_or_empty("site_folders") : Strings{}) {
        for (const std::string& name : list_folder(fs::path(site) / "nvidia")) {
            folders.push_back(fs::path(site) / "nvidia" / name);
        }
    }
    return folders;
}

/// The pinned one, or the one that the user names; else the first of the wanted version; else the
/// first.
Nvcc find_nvcc(const Value& request) {
    if (const Value* pinned = request.find("pinned")) {
        // Its headers serve every CPU, but nvcc would look for another's in a folder of their own.
        return Nvcc(
            {pinned->at("toolkit").as_string() + "/bin/nvcc", "-target-dir", "x86_64-linux"});
    }
    if (get_nonempty_variable("CUDACXX")) {
        return Nvcc(*find_compiler("CUDACXX", "nvcc"));
    }
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
        const auto home = get_nonempty_variable(variable);
        if (home && is_file(fs::path(*home) / "bin/nvcc")) {
            return Nvcc({fs::absolute(fs::path(*home) / "bin/nvcc").string()});
        }
    }
    const auto wanted = request.optional_string("toolkit");
    std::vector<fs::path> homes = wheel_folders(request);
    homes.insert(homes.begin(), request.at("python").at("prefix").as_string());
    homes.insert(homes.end(), {"/usr/local/cuda-" + wanted.value_or(""), "/usr/local/cuda"});
    Strings names = {"nvcc"};
    for (const fs::path& home : homes) {
        names.push_back((home / "bin/nvcc").string());
    }
    std::optional<Nvcc> first;
    for (const std::string& name : names) {
        if (const auto program = find_program(name)) {
            Nvcc nvcc({fs::absolute(*program).string()});
            if (!wanted || nvcc.version == Version::parse(*wanted)) {
                return nvcc;
            }
            first = first.value_or(nvcc);
        }
    }
    if (!first) {
        throw Error(Errc::failure, "there is no CUDA compiler: `nvcc` was not found")
            .with_hint("install the CUDA toolkit, and put `nvcc` in PATH or name it in CUDACXX");
    }
    return *first;
}

/// Where the toolkit's `include` and `lib` may be. nvcc is asked, since it may be a wrapper.
std::vector<fs::path> toolkit_folders(const Value& request, const Nvcc& nvcc) {
    if (const Value* pinned = request.find("pinned")) {
        return {fs::path(pinned->at("toolkit").as_string()) / "targets/x86_64-linux"};
    }
    const std::string plan =
        ask_compiler(nvcc.command + Strings{"--dryrun", "-E", "-x", "cu", "/dev/null"});
    const fs::path top = fs::weakly_canonical(text_after(plan, "#$ _HERE_=")).parent_path();
    std::vector<fs::path> folders = {top};
    for (const std::string& line : split_lines(plan)) {
        if (const std::string target = text_after(line, "#$ _TARGET_DIR_="); !target.empty()) {
            folders.insert(folders.begin(), top / target);
        }
    }
    return folders;
}

Strings include_folders(const std::vector<fs::path>& folders) {
    Strings includes;
    for (const fs::path& folder : folders) {
        for (const fs::path& include : {folder / "include", folder / "include/cccl"}) {
            if (is_folder(include) && include != "/usr/include") {
                add_unique(includes, fs::canonical(include).string());
            }
        }
    }
    return includes;
}

std::string runtime_soname(const Nvcc& nvcc) {
    const int major = nvcc.version.major();
    return fmt::format("libcudart.so.{}", major == 11 ? "11.0" : std::to_string(major));
}

/// Torch loads the shared runtime. Nothing does for tvm-ffi, so there the library carries its own.
Strings link_flags(const Value& request, const Nvcc& nvcc, const std::vector<fs::path>& folders) {
    Strings flags;
    if (const Value* pinned = request.find("pinned")) {
        if (is_for_torch(request)) {
            return {};
        }
        if (const auto runtime = pinned->optional_string("runtime")) {
            flags.push_back("-L" + *runtime);
        }
    }
    for (const fs::path& folder : folders) {
        for (const char* name : {"lib64", "lib"}) {
            if (!list_folder(folder / name).empty()) {
                flags.push_back("-L" + (folder / name).string());
            }
        }
    }
    if (!is_for_torch(request)) {
        return flags + Strings{"-lcudart_static", "-Wl,--exclude-libs,libcudart_static.a", "-ldl",
                               "-lrt", "-lpthread"};
    }
    // NVIDIA's Python packages have no `libcudart.so`.
    return flags + torch_library_flags(request, {"torch_cuda", "c10_cuda"}) +
           Strings{"-l:" + runtime_soname(nvcc)};
}

Strings nvcc_command(const Value& request, const Nvcc& nvcc) {
    // nvcc takes one program, so a launcher such as `ccache g++` is left out.
    const char* variable = get_nonempty_variable("CUDAHOSTCXX") ? "CUDAHOSTCXX" : "CXX";
    const Value* pinned = request.find("pinned");
    const Strings host = pinned != nullptr
                             ? Strings{pinned->at("cxx").as_string()}
                             : find_compiler(variable, "c++").value_or(Strings{"c++"});
    const auto compiler = std::find_if(host.rbegin(), host.rend(),
                                       [](const auto& word) { return !word.starts_with('-'); });
    Strings command =
        nvcc.command +
        Strings{"-ccbin",
                *compiler,
                "-forward-unknown-to-host-compiler",
                "-O3",
                "-DNDEBUG",
                fmt::format("-std=c++{}", request.at("cxx_standard").as_integer()),
                "--expt-relaxed-constexpr",
                "--objdir-as-tempdir",  // Other temporary names hold the process's id.
                "-Xcompiler=-fPIC"};
    for (const std::string& flag : private_statics_flags(ask_compiler({*compiler, "--version"})) +
                                       relative_path_flags(request)) {
        command.push_back("-Xcompiler=" + flag);
    }
    if (is_for_torch(request)) {
        // kernel-builder gets these from its own and Torch's CMake files, so manifests omit them.
        command =
            command + Strings{"-DENABLE_FP8", "--expt-extended-lambda", "-DONNX_NAMESPACE=onnx_c2"};
    }
    return command + users_flags(request, "CUDAFLAGS");
}

bool takes_random_seed(const Nvcc& nvcc) {
    return nvcc.version >= Version{12, 9};
}

/// nvcc otherwise derives internal names from the source's absolute path, or from chance.
Strings stable_name_flags(const Nvcc& nvcc) {
    if (nvcc.version < Version{12, 6}) {
        return {};
    }
    const Strings flags = {"-Xcudafe", "--orig_src_path_name={name}",
                           "-Xcicc",   "--orig_src_path_name",
                           "-Xcicc",   "{name}"};
    return takes_random_seed(nvcc) ? flags + Strings{"--frandom-seed={name}"} : flags;
}

Strings kernel_flags(const Value& request, const Value& kernel, const Nvcc& nvcc) {
    Strings flags;
    for (const std::string& flag : kernel.strings_or_empty("flags")) {
        // Line tables hold the absolute paths and the times of the sources.
        if (request.find("pinned") != nullptr &&
            (flag == "-lineinfo" || flag == "--generate-line-info")) {
            continue;
        }
        if (flag.starts_with("-D") || (!flags.empty() && flags.back() == "-D")) {
            // nvcc drops one backslash, and then hands the definition to a shell.
            flags.push_back(replace_all(replace_all(flag, "$", R"(\\$)"), "`", R"(\\`)"));
        } else if (nvcc.version >= Version{12, 8} ||
                   !contains(flag, "-static-global-template-stub=")) {
            flags.push_back(flag);
        }
    }
    return flags;
}

std::vector<Capability> capabilities_of(const Strings& names) {
    std::vector<Capability> capabilities;
    for (const std::string& name : names) {
        if (const auto capability = Capability::of_device(name)) {
            capabilities.push_back(*capability);
        }
    }
    return capabilities;
}

Value kernel_answers(const Value& request, const Nvcc& nvcc) {
    const auto known =
        capabilities_of(split_lines(ask_compiler(nvcc.command + Strings{"--list-gpu-code"})));
    Strings devices;
    for (const Value& target : request.items_or_empty("targets")) {
        devices.push_back(target.optional_string("arch").value_or(""));
    }
    Value answers = Value::array();
    for (const Value& kernel : request.items_or_empty("kernels")) {
        const Value* allowed = kernel.find("archs");
        const auto chosen =
            choose_archs(allowed != nullptr ? std::optional(allowed->as_strings()) : std::nullopt,
                         nvcc.version, known, capabilities_of(devices));
        answers.push_back(
            Value::object({{"archs", chosen.archs},
                           {"flags", chosen.flags + kernel_flags(request, kernel, nvcc)},
                           {"fits", chosen.fits}}));
    }
    return answers;
}

}  // namespace

Value toolchain(const Value& request) {
    const Nvcc nvcc = find_nvcc(request);
    std::vector<fs::path> folders = toolkit_folders(request, nvcc);
    Strings defines = {"CUDA_KERNEL", "USE_CUDA=1"};
    if (is_for_torch(request)) {
        // Torch's headers include those of cuBLAS and cuSPARSE, which a small toolkit lacks.
        const auto wheels = wheel_folders(request);
        folders.insert(folders.end(), wheels.begin(), wheels.end());
        const fs::path headers = request.at("framework").at("headers").as_string();
        if (!is_file(headers / "c10/cuda/impl/cuda_cmake_macros.h")) {  // As in a CPU Torch.
            defines.emplace_back("C10_CUDA_NO_CMAKE_CONFIGURE_FILE");
        }
    }
    const Strings needed = is_for_torch(request)
                               ? Strings{"libtorch_cuda.so", "libc10_cuda.so", runtime_soname(nvcc)}
                               : Strings{};
    const std::string irreproducible =
        takes_random_seed(nvcc)
            ? ""
            : fmt::format(
                  "nvcc {} gives random names to the contents of a `.cu` file that defines "
                  "nothing with external linkage",
                  nvcc.version.to_string());
    const Value language = Value::object({{"extensions", Strings{".cu"}},
                                          {"command", nvcc_command(request, nvcc)},
                                          {"flags", "device"},
                                          {"file_flags", stable_name_flags(nvcc)},
                                          {"bare_dollars", true},
                                          {"unsafe_in_paths", "$`,\""}});
    return Value::object({{"toolkit", nvcc.version.to_string()},
                          {"identity", nvcc.version_text},
                          {"languages", Value::array({language})},
                          {"defines", defines},
                          {"includes", include_folders(folders)},
                          {"link_flags", link_flags(request, nvcc, folders)},
                          {"needed", needed},
                          {"irreproducible", irreproducible},
                          {"kernels", kernel_answers(request, nvcc)}});
}

}  // namespace khub::plugin
