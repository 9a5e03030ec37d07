#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "format/repo_id.hpp"

namespace khub {

/// The Python distribution that a kernel can take the place of, under `install --alias`.
struct StandIn {
    /// `flash_attn`: one Python identifier.
    std::string import_name;
    /// `flash_attn`, and the version whose interface the kernel has: safe in a `.dist-info` name.
    std::string distribution;
    std::string version;
    /// The distribution's modules that the kernel lacks, by their full names:
    /// `flash_attn.layers`, `flash_attn_2_cuda`.
    Strings missing_modules;

    friend bool operator==(const StandIn&, const StandIn&) = default;
};

/// A bare name for a kernel.
struct Alias {
    std::string name;
    RepoId repo;
    /// Kernels that do the same job, the nearest first. They are suggested, never substituted.
    std::vector<RepoId> related;
    std::optional<StandIn> stand_in;

    friend bool operator==(const Alias&, const Alias&) = default;
};

/// What a name in `python-depends` stands for.
struct PythonPackage {
    std::string name;
    /// What pip installs.
    std::string distribution;
    /// Absent for a package with nothing to import.
    std::optional<std::string> import_name;
    /// Empty for any.
    std::string backend;

    friend bool operator==(const PythonPackage&, const PythonPackage&) = default;
};

/// One way to call an operation: exactly one of the two is set.
struct OperationForm {
    /// The name of a stock signature.
    std::string shape;
    /// A Torch schema.
    std::string format;

    friend bool operator==(const OperationForm&, const OperationForm&) = default;
};

struct Operation {
    enum class Category { builtin, shape, format, alternatives };

    std::string name;
    Category category = Category::builtin;
    /// In the order in which they are tried. A builtin has the one form of its reference.
    std::vector<OperationForm> forms;

    friend bool operator==(const Operation&, const Operation&) = default;
};

}  // namespace khub
