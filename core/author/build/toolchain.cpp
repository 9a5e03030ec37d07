#include "author/build/toolchain.hpp"

namespace khub {
namespace {

Error not_installed(const PythonEnvironment& python, const std::string& package) {
    return Error(Errc::failure, fmt::format("this kernel is built against `{}`, which `{}` lacks",
                                            package, python.prefix().string()))
        .with_hint(fmt::format("run `{}`, or choose another environment with `--python`",
                               shell_join(python.install_command({package}))));
}

/// pip keeps headers in the package. conda and Debian keep them beside the real libraries.
fs::path find_headers(const fs::path& package, const std::string& library,
                      const std::string& header) {
    std::error_code ignored;
    const fs::path real = fs::weakly_canonical(package / "lib" / library, ignored);
    for (const fs::path& folder :
         {package / "include", real.parent_path().parent_path() / "include",
          real.parent_path().parent_path().parent_path() / "include"}) {
        if (is_file(folder / header)) {
            return fs::canonical(folder);
        }
    }
    throw Error(Errc::failure,
                fmt::format("`{}` has no headers: `{}` is missing", package.string(), header));
}

void add_include(FrameworkSetup& setup, const fs::path& folder) {
    // Naming the compiler's own folder again would break the standard library's `#include_next`.
    if (is_folder(folder) && folder != "/usr/include") {
        setup.includes.push_back(folder.string());
    }
}

/// The part of the setup that depends only on the framework's version and headers.
FrameworkSetup describe_setup(const FrameworkTable& table, const std::string& backend,
                              const InstalledFramework& installed, const fs::path& headers,
                              bool cxx11_abi = true) {
    FrameworkSetup setup;
    setup.name = table.table_name();
    setup.installed = installed;
    setup.variant = framework_variant(table, backend, installed.version);
    setup.headers = headers;
    add_include(setup, headers);
    if (table.kind != FrameworkTable::Kind::torch) {
        setup.id_macro = "TVM_FFI_EXTENSION_NAME";
        setup.library_suffix = ".so";
        return setup;
    }
    setup.id_macro = "TORCH_EXTENSION_NAME";
    setup.library_suffix = ".abi3.so";
    setup.cxx_standard = installed.version >= Version{2, 12} ? 20 : 17;
    setup.demands_standard = installed.version >= Version{2, 14};
    add_include(setup, headers / "torch/csrc/api/include");
    if (const auto stable_abi = table.stable_abi_of(backend)) {
        setup.defines.push_back(fmt::format("TORCH_TARGET_VERSION=0x{:02x}{:02x}000000000000",
                                            stable_abi->major(), stable_abi->minor()));
    } else {
        setup.variant.cxx11_abi = cxx11_abi;
        setup.defines.push_back(fmt::format("_GLIBCXX_USE_CXX11_ABI={:d}", cxx11_abi));
    }
    return setup;
}

fs::path find_python_headers(const PythonEnvironment& python) {
    if (python.free_threaded()) {
        throw Error(Errc::failure, "a Torch kernel cannot be built with free-threaded Python")
            .with_note("it uses Python's limited API, which this interpreter lacks");
    }
    if (!is_file(python.include_folder() / "Python.h")) {
        throw Error(Errc::failure,
                    fmt::format("`Python.h` is not in `{}`", python.include_folder().string()))
            .with_hint("install Python's headers; on Debian they are in `python3-dev`");
    }
    return python.include_folder();
}

FrameworkSetup torch_setup(const FrameworkTable& table, const std::string& backend,
                           const PythonEnvironment& python) {
    const auto& torch = python.torch();
    if (!torch) {
        throw not_installed(python, "torch");
    }
    if (const VersionBounds bounds = framework_bounds(table, backend);
        !bounds.allows(torch->version)) {
        throw Error(Errc::failure, fmt::format("this kernel needs Torch {}, and this is Torch {}",
                                               bounds.to_string(), torch->full_version))
            .with_hint("choose another environment with `--python`");
    }
    FrameworkSetup setup = describe_setup(
        table, backend, *torch, find_headers(torch->folder, "libc10.so", "torch/library.h"),
        python.torch_cxx11_abi().value_or(true));
    setup.toolkit = torch->backend == backend ? torch->toolkit : std::nullopt;
    setup.use_python_headers(find_python_headers(python));
    // libtorch defines no symbols, but makes the dynamic loader load the device's and vendor's
    // libraries.
    setup.link_flags = {"-L" + (torch->folder / "lib").string(),
                        "-Wl,--no-as-needed",
                        "-ltorch",
                        "-Wl,--as-needed",
                        "-ltorch_cpu",
                        "-lc10"};
    return setup;
}

FrameworkSetup tvm_ffi_setup(const FrameworkTable& table, const std::string& backend,
                             const PythonEnvironment& python) {
    const auto& tvm_ffi = python.tvm_ffi();
    if (!tvm_ffi) {
        throw not_installed(python, "apache-tvm-ffi");
    }
    FrameworkSetup setup =
        describe_setup(table, backend, *tvm_ffi,
                       find_headers(tvm_ffi->folder, "libtvm_ffi.so", "tvm/ffi/c_api.h"));
    setup.link_flags = {"-L" + (tvm_ffi->folder / "lib").string(), "-Wl,--as-needed", "-ltvm_ffi"};
    return setup;
}

}  // namespace

VariantName framework_variant(const FrameworkTable& table, const std::string& backend,
                              const Version& version) {
    VariantName name{.framework_version = version};
    if (table.kind != FrameworkTable::Kind::torch) {
        name.framework = Framework::tvm_ffi;
    } else if (const auto stable_abi = table.stable_abi_of(backend)) {
        name.framework = Framework::torch_stable_abi;
        name.framework_version = stable_abi->major_minor();
    } else {
        name.cxx11_abi = true;
    }
    return name;
}

VersionBounds framework_bounds(const FrameworkTable& table, const std::string& backend) {
    VersionBounds bounds = table.versions;
    bounds.min = std::max(bounds.min, table.stable_abi_of(backend));
    return bounds;
}

FrameworkSetup FrameworkSetup::find(const FrameworkTable& table, const std::string& backend,
                                    const PythonEnvironment& python) {
    return table.kind == FrameworkTable::Kind::torch ? torch_setup(table, backend, python)
                                                     : tvm_ffi_setup(table, backend, python);
}

FrameworkSetup FrameworkSetup::of_headers(const FrameworkTable& table, const std::string& backend,
                                          const fs::path& folder, const Version& version) {
    return describe_setup(table, backend, describe_framework(folder, version.to_string(), {}),
                          folder / "include");
}

void FrameworkSetup::use_python_headers(const fs::path& folder) {
    add_include(*this, folder);
    defines.emplace_back("Py_LIMITED_API=0x03090000");
}

namespace {

Language read_language(const Value& value) {
    Language language;
    language.extensions = value.at("extensions").as_strings();
    language.command = value.at("command").as_strings();
    const auto flags = value.optional_string("flags");
    if (flags == "cxx" || flags == "device") {
        language.flags = flags == "cxx" ? Language::Flags::cxx : Language::Flags::device;
    }
    language.file_flags = value.strings_or_empty("file_flags");
    language.unsafe_in_paths = value.optional_string("unsafe_in_paths").value_or("");
    language.bare_dollars = value.optional_bool("bare_dollars").value_or(false);
    language.translate = value.strings_or_empty("translate");
    return language;
}

Toolchain ask_one(const Backend& backend, const Value& request) {
    const auto answer = backend.toolchain(request);
    if (!answer) {
        throw Error(Errc::failure, fmt::format("the `{}` backend cannot compile", backend.name()))
            .with_note(fmt::format("its plugin, `{}`, has no toolchain", backend.path().string()))
            .with_hint("build this backend with kernel-builder; `khub publish` takes its output");
    }
    Toolchain toolchain;
    if (const auto version = answer->optional_string("toolkit")) {
        toolchain.toolkit = Version::parse(*version);
    }
    toolchain.identity = answer->optional_string("identity").value_or("");
    for (const Value& language : answer->items_or_empty("languages")) {
        toolchain.languages.push_back(read_language(language));
    }
    toolchain.defines = answer->strings_or_empty("defines");
    toolchain.includes = answer->strings_or_empty("includes");
    toolchain.linker = answer->strings_or_empty("linker");
    toolchain.link_flags = answer->strings_or_empty("link_flags");
    toolchain.needed = answer->strings_or_empty("needed");
    toolchain.irreproducible = answer->optional_string("irreproducible").value_or("");
    for (const Value& kernel : answer->items_or_empty("kernels")) {
        toolchain.kernels.push_back({kernel.strings_or_empty("archs"),
                                     kernel.strings_or_empty("flags"),
                                     kernel.optional_bool("fits").value_or(true)});
    }
    toolchain.kernels.resize(request.at("kernels").items().size());
    return toolchain;
}

}  // namespace

Toolchain Toolchain::ask(const Backends& backends, const std::string& backend,
                         const Value& request) {
    const Backend& plugin = backends.require(backend);
    Toolchain host = ask_one(backends.host(), request);
    if (plugin.kind().is_host) {
        return host;
    }
    Toolchain toolchain = ask_one(plugin, request);
    toolchain.identity += "\n" + host.identity;
    toolchain.languages.insert(toolchain.languages.end(), host.languages.begin(),
                               host.languages.end());
    if (toolchain.linker.empty()) {
        toolchain.linker = host.linker;
    }
    return toolchain;
}

const Language* Toolchain::language_of(const fs::path& file) const {
    for (const Language& language : languages) {
        if (contains(language.extensions, file.extension().string())) {
            return &language;
        }
    }
    return nullptr;
}

}  // namespace khub
