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
    /// A framework that is not current is built for only when a target names it.
    bool current = true;
    /// A framework's: from a backend to the toolkits that the framework is released for.
    std::map<std::string, std::vector<Version>> toolkits;
    /// A toolkit's: the newest major version of GCC that it takes.
    std::optional<Version> newest_gcc;
    /// Patterns of the symbols that come with it at run time, beside those of `stand_ins`.
    Strings symbols;
    /// A library's: the header that defines its `_MAJOR`, `_MINOR` and `_PATCH`.
    std::string version_header;

    /// Exactly one of these three is set.
    std::vector<PinnedFile> conda;
    std::optional<PinnedFile> wheel;
    std::optional<PinnedCommit> git;
    /// The folder within those that becomes the tool's. The next two are relative to it.
    std::string root;
    /// Patterns of the files that are kept; none keeps all.
    Strings keep;
    /// Libraries of which only the names of the symbols are kept.
    Strings stand_ins;

    friend bool operator==(const PinnedTool&, const PinnedTool&) = default;
};

/// A hash of all that decides which files the tool has.
std::string digest_of_files(const PinnedTool& tool);

}  // namespace khub
