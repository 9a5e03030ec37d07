#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "base/version.hpp"

namespace khub {

/// A conda package or a wheel.
struct PinnedFile {
    std::string name;
    std::uint64_t size = 0;
    std::string sha256;

    friend bool operator==(const PinnedFile&, const PinnedFile&) = default;
};

struct PinnedCommit {
    std::string url;
    std::string commit;

    friend bool operator==(const PinnedCommit&, const PinnedCommit&) = default;
};

/// An entry of the catalog's `toolchains`: a compiler, a framework's headers or a library's, named
/// by hash. docs/catalog.md describes the members.
struct PinnedTool {
    std::string name;
    /// `gcc`, `libstdcxx`, `python`, a framework, a backend, `BACKEND-runtime`, or a name in
    /// `depends`.
    std::string tool;
    Version version;
    /// The CPU that it builds for; empty for any.
    std::string machine;
    /// A framework release that is not current gets builds only when a target names it.
    bool current = true;
    /// For a framework: the toolkit versions that it is released for, by backend.
    std::map<std::string, std::vector<Version>> toolkits;
    /// For a toolkit: the newest major version of GCC that it accepts.
    std::optional<Version> newest_gcc;
    /// Patterns for symbols that the tool provides at run time, besides those in `stand_ins`.
    Strings symbols;
    /// For a library: the header that defines its `_MAJOR`, `_MINOR` and `_PATCH` macros.
    std::string version_header;

    /// Exactly one of `conda`, `wheel` and `git` is set.
    std::vector<PinnedFile> conda;
    std::optional<PinnedFile> wheel;
    std::optional<PinnedCommit> git;
    /// The folder in the download that becomes the tool's folder. `keep` and `stand_ins` are
    /// relative to it.
    std::string root;
    /// Patterns for the files to keep. If empty, all files are kept.
    Strings keep;
    /// Libraries that are replaced by stubs with only their symbol names.
    Strings stand_ins;

    friend bool operator==(const PinnedTool&, const PinnedTool&) = default;
};

/// A hash of every member that decides which files the installed tool has.
std::string digest_of_files(const PinnedTool& tool);

}  // namespace khub
