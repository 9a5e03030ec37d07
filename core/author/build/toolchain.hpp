#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/backends.hpp"
#include "base/version.hpp"
#include "environment/python_environment.hpp"
#include "format/manifest.hpp"
#include "format/variant.hpp"

namespace khub {

/// What is needed to compile against the Torch or tvm-ffi of a Python environment.
struct FrameworkSetup {
    /// `torch` or `tvm-ffi`.
    std::string name;
    InstalledFramework installed;
    /// The folder of its headers, which in conda is not inside the package.
    fs::path headers;
    /// The toolkit version that the framework was built with, if it was built for this backend.
    std::optional<Version> toolkit;
    /// The framework's part of the build's name.
    VariantName variant;
    int cxx_standard = 17;
    /// Whether the framework's headers refuse a standard older than `cxx_standard`.
    bool demands_standard = false;
    Strings defines;
    Strings includes;
    Strings link_flags;
    /// The macro that tells the sources the build's id.
    std::string id_macro;
    /// What follows the id in the library's name.
    std::string library_suffix;

    /// Throws if the framework or a header is absent, or its version is outside the manifest's.
    static FrameworkSetup find(const FrameworkTable& table, const std::string& backend,
                               const PythonEnvironment& python);
    /// For a framework of which `folder` holds only the headers. The result has no `link_flags`.
    static FrameworkSetup of_headers(const FrameworkTable& table, const std::string& backend,
                                     const fs::path& folder, const Version& version);

    void use_python_headers(const fs::path& folder);
};

/// The framework's part of a build's name, for this major and minor version of the framework.
VariantName framework_variant(const FrameworkTable& table, const std::string& backend,
                              const Version& version);
/// The framework's versions that the kernel can be built against.
VersionBounds framework_bounds(const FrameworkTable& table, const std::string& backend);

/// How files with some extensions are compiled.
struct Language {
    Strings extensions;
    /// A compiler that takes `-D`, `-I`, `-isystem`, `-MD`, `-MF`, `-c` and `-o`, and its own
    /// flags.
    Strings command;
    /// Which flags apply: `cxx-flags`, the kernel table's device flags and archs, or none.
    enum class Flags { cxx, device, none } flags = Flags::none;
    /// More flags for each file. `{name}` in them is replaced by a word unique to the file.
    Strings file_flags;
    /// Characters that this compiler mangles in the name of its input.
    std::string unsafe_in_paths;
    /// Whether the compiler writes `$` in its depfile, where Make and Ninja expect `$$`.
    bool bare_dollars = false;
    /// A program that rewrites the sources first; empty for none.
    Strings translate;
};

/// What the toolchain makes of one kernel table's archs and device flags.
struct TableCode {
    Strings archs;
    Strings flags;
    /// False if `archs` supports none of the requested devices.
    bool fits = true;
};

/// The plugins' answers to `toolchain`, which docs/plugins.md describes.
struct Toolchain {
    std::optional<Version> toolkit;
    /// Changes when a compiler does.
    std::string identity;
    /// The backend's languages come before the host compiler's.
    std::vector<Language> languages;
    Strings defines;
    Strings includes;
    Strings linker;
    Strings link_flags;
    /// With pinned compilers: the sonames of the needed libraries, for which khub makes empty
    /// stand-ins.
    Strings needed;
    /// Why the same sources may not give the same bytes; empty if they do.
    std::string irreproducible;
    /// One for each of the request's `kernels`.
    std::vector<TableCode> kernels;

    /// Asks the CPU's plugin for the host compiler, and then the backend's plugin for its compiler.
    static Toolchain ask(const Backends& backends, const std::string& backend,
                         const Value& request);

    /// nullptr for a file that is not compiled, such as a header.
    [[nodiscard]] const Language* language_of(const fs::path& file) const;
};

}  // namespace khub
