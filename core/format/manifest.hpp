#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "base/version.hpp"
#include "format/metadata.hpp"
#include "format/spec.hpp"

namespace khub {

inline constexpr std::string_view manifest_file = "build.toml";
inline constexpr std::size_t max_manifest_bytes = std::size_t{1} << 20;
inline constexpr int newest_manifest_edition = 6;

inline constexpr std::string_view kernel_name_rule =
    "a name has two or more of `a-z`, `0-9` and `-`, starts with a letter and does not end in `-`";
bool is_valid_kernel_name(std::string_view name);

/// Inclusive; an absent end is open.
struct VersionBounds {
    std::optional<Version> min;
    std::optional<Version> max;

    [[nodiscard]] bool allows(const Version& version) const;
    /// `12.4 or newer`, `up to 12.8`, `12.4 to 12.8`.
    [[nodiscard]] std::string to_string() const;
    friend bool operator==(const VersionBounds&, const VersionBounds&) = default;
};

/// `[general.BACKEND]`.
struct BackendTable {
    VersionBounds toolkit;
    Strings python_depends;
    std::vector<Requirement> kernel_depends;

    friend bool operator==(const BackendTable&, const BackendTable&) = default;
};

/// `[torch]`, `[tvm-ffi]`, `[torch-noarch]` or `[mlx-noarch]`.
struct FrameworkTable {
    enum class Kind { torch, tvm_ffi, torch_noarch, mlx_noarch };

    Kind kind = Kind::torch_noarch;
    Strings src;
    Strings include;
    Strings cxx_flags;
    /// The extensions of the files that are copied into a build, beside `py` and `pyi`.
    std::optional<Strings> pyext;
    VersionBounds versions;
    /// The oldest Torch whose stable ABI is used, by backend. The empty key stands for all
    /// backends.
    std::map<std::string, Version> stable_abi;
    /// For a kernel without compiled code: the archs that its Python code supports, by backend.
    std::map<std::string, Strings> archs;

    [[nodiscard]] bool is_compiled() const { return kind == Kind::torch || kind == Kind::tvm_ffi; }
    [[nodiscard]] std::string_view table_name() const;
    /// `torch-ext`, `tvm-ffi-ext` or `mlx-ext`: the folder that holds the Python package.
    [[nodiscard]] std::string_view python_folder() const;
    [[nodiscard]] std::optional<Version> stable_abi_of(const std::string& backend) const;
    friend bool operator==(const FrameworkTable&, const FrameworkTable&) = default;
};

/// `[kernel.NAME]`. Keys that each backend spells in its own way have one name here.
struct KernelTable {
    std::string name;
    std::string backend;
    /// Empty for C++; else edition 6's `rust-cpu`, `rust-cuda-oxide` or `rust-cutile`.
    std::string language;
    Strings depends;
    Strings src;
    Strings include;
    Strings cxx_flags;
    /// `cuda-flags`, `hip-flags` or `sycl-flags`.
    Strings device_flags;
    /// `cuda-capabilities` or `rocm-archs`; absent means the toolchain's defaults.
    std::optional<Strings> archs;
    /// `cuda-minver`: this table is skipped when building with an older toolkit.
    std::optional<Version> toolkit_minver;
    std::optional<std::string> cargo_manifest;
    std::optional<Version> tileiras_minver;

    friend bool operator==(const KernelTable&, const KernelTable&) = default;
};

/// A `build.toml` of any edition.
struct Manifest {
    /// The edition that it was read as, or is to be written in.
    int edition = newest_manifest_edition;
    std::string name;
    /// Editions before 4 may lack `version` and `license`.
    std::optional<int> version;
    std::optional<std::string> license;
    std::optional<std::string> upstream;
    std::optional<std::string> source;
    Strings backends;
    /// `build-layout`: `files` or `zip`.
    std::optional<std::string> build_layout;
    /// `[general.hub]`.
    std::optional<RepoId> repo;
    std::optional<std::string> branch;
    Strings python_depends;
    std::vector<Requirement> kernel_depends;
    std::map<std::string, BackendTable> backend_tables;
    FrameworkTable framework;
    /// In the file's order.
    std::vector<KernelTable> kernels;

    /// Throws `Errc::invalid_input` with `origin:line:column`. Mistakes that occur in real files
    /// are tolerated, and added to `warnings` in the same form.
    static Manifest parse(std::string_view text, std::string_view origin,
                          Strings* warnings = nullptr);

    /// The manifest as a document of `edition`, which must be 3 or later. Throws
    /// `Errc::invalid_input`, listing whatever that edition cannot express.
    [[nodiscard]] Value to_value() const;

    /// The major version, which is 1 where the file has none.
    [[nodiscard]] int major_version() const { return version.value_or(1); }
    /// `[general.BACKEND]`, or an empty table if the file has none.
    [[nodiscard]] BackendTable backend_table(const std::string& backend) const;
    friend bool operator==(const Manifest&, const Manifest&) = default;
};

/// `[package]` of the `khub.toml` beside a manifest: what only khub knows about a kernel.
struct PackageTable {
    /// `requires`: a predicate, or null.
    Value predicate;
    /// From an operation's name to its Torch schema.
    std::map<std::string, std::string> operations;

    /// Takes the whole of a `khub.toml`, which need not have the table.
    static PackageTable parse(std::string_view text, std::string_view origin);
    friend bool operator==(const PackageTable&, const PackageTable&) = default;
};

/// The metadata that `build.toml` and `khub.toml` give a build for `backend`, which is empty for a
/// build that suits every backend: name, version, licence, URLs, dependencies, `khub.requires` and
/// `khub.operations`. The caller fills in the id, the compiled archs and the digest.
Metadata metadata_from_manifest(const Manifest& manifest, const PackageTable& package,
                                const std::string& backend);

}  // namespace khub
