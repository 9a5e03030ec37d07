#include <algorithm>

#include "cuda/build_archs.hpp"
#include "sdk/compilers.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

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
    for (const std::string& site : request.at("python").strings_or_empty("site_folders")) {
        for (const std::string& name : list_folder(fs::path(site) / "nvidia")) {
            folders.push_back(fs::path(site) / "nvidia" / name);
        }
    }
    return folders;
}

/// The one that the user names; else the first of the wanted version; else the first.
Nvcc find_nvcc(const Value& request) {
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
std::vector<fs::path> toolkit_folders(const Nvcc& nvcc) {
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

/// Torch loads the shared runtime. Nothing does for tvm-ffi, so there the library carries its own.
Strings link_flags(const Value& request, const Nvcc& nvcc, const std::vector<fs::path>& folders) {
    Strings flags;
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
           Strings{fmt::format("-l:libcudart.so.{}", nvcc.version.major() == 11
                                                         ? "11.0"
                                                         : std::to_string(nvcc.version.major()))};
}

Strings nvcc_command(const Value& request, const Nvcc& nvcc) {
    // nvcc takes one program, so a launcher such as `ccache g++` is left out.
    const char* variable = get_nonempty_variable("CUDAHOSTCXX") ? "CUDAHOSTCXX" : "CXX";
    const Strings host = find_compiler(variable, "c++").value_or(Strings{"c++"});
    const auto compiler = std::find_if(host.rbegin(), host.rend(),
                                       [](const auto& word) { return !word.starts_with('-'); });
    Strings command =
        nvcc.command + Strings{"-ccbin",
                               *compiler,
                               "-forward-unknown-to-host-compiler",
                               "-O3",
                               "-DNDEBUG",
                               fmt::format("-std=c++{}", request.at("cxx_standard").as_integer()),
                               "--expt-relaxed-constexpr",
                               "-Xcompiler=-fPIC"};
    for (const std::string& flag : private_statics_flags(ask_compiler({*compiler, "--version"}))) {
        command.push_back("-Xcompiler=" + flag);
    }
    if (is_for_torch(request)) {
        command.emplace_back("-DENABLE_FP8");
    }
    return command + words_of_variable("CUDAFLAGS");
}

Strings kernel_flags(const Value& kernel, const Nvcc& nvcc) {
    Strings flags;
    for (const std::string& flag : kernel.strings_or_empty("flags")) {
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
        answers.push_back(Value::object({{"archs", chosen.archs},
                                         {"flags", chosen.flags + kernel_flags(kernel, nvcc)},
                                         {"fits", chosen.fits}}));
    }
    return answers;
}

}  // namespace

Value toolchain(const Value& request) {
    const Nvcc nvcc = find_nvcc(request);
    std::vector<fs::path> folders = toolkit_folders(nvcc);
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
    const Value language = Value::object({{"extensions", Strings{".cu"}},
                                          {"command", nvcc_command(request, nvcc)},
                                          {"flags", "device"},
                                          {"bare_dollars", true},
                                          {"unsafe_in_paths", "$`,\""}});
    return Value::object({{"toolkit", nvcc.version.to_string()},
                          {"identity", nvcc.version_text},
                          {"languages", Value::array({language})},
                          {"defines", defines},
                          {"includes", include_folders(folders)},
                          {"link_flags", link_flags(request, nvcc, folders)},
                          {"kernels", kernel_answers(request, nvcc)}});
}

}  // namespace khub::plugin
