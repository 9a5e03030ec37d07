#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "author/build/build.hpp"
#include "base/hash.hpp"
#include "environment/python_environment.hpp"
#include "format/variant.hpp"

namespace khub {

using TemplateValues = std::map<std::string, std::string>;

/// Replaces each `@KEY@`.
std::string fill_in(std::string text, const TemplateValues& values);

/// The file `templates/NAME.in` of this folder, filled in.
std::string render_template(std::string_view name, const TemplateValues& values = {});

/// The folder, beside `build/`, that holds a folder of intermediate files for each variant.
inline constexpr std::string_view work_folder_name = ".khub-build";

/// Makes the folder for one variant's intermediate files, which git then ignores.
fs::path make_work_folder(const KernelSource& source, const std::string& variant);

/// The name of a build without compiled code.
VariantName python_variant(const Manifest& manifest, const std::string& backend);

/// Assembles one variant's folder: the Python package, generated files and metadata.
class Package {
public:
    /// `code_identity` must change whenever the library would; it is empty if there is no library.
    /// For a release, `toolchain` is recorded in the metadata.
    Package(const KernelSource& source, std::string variant, const std::string& backend,
            std::string_view code_identity, const Value& toolchain = {});

    /// `_NAME_BACKEND_HASH`. It must change with any input, since loaders cache one module for each
    /// id.
    [[nodiscard]] const std::string& id() const { return *metadata_.id; }

    void add_library(const fs::path& library, Strings archs);

    /// Replaces all of `build/VARIANT/`, unless it already holds this build. `python` is needed
    /// only for the zip layout.
    BuildOutcome write(const PythonEnvironment* python);
    /// Like `write`, but into `parent/VARIANT/`.
    BuildOutcome write_in(const fs::path& parent, const PythonEnvironment* python);

private:
    void write_python(const fs::path& folder) const;
    void stage(const fs::path& folder, const PythonEnvironment* python) const;

    const KernelSource& source_;
    std::string variant_;
    Strings python_files_;
    std::string sources_hash_;
    Metadata metadata_;
    std::optional<fs::path> library_;
};

}  // namespace khub
