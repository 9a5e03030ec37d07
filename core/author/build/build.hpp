#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "author/build/kernel_source.hpp"
#include "base/value.hpp"
#include "target/target.hpp"

namespace khub {

class Services;

struct BuildRequest {
    /// The folder of each library, keyed by its name in `depends`.
    std::map<std::string, fs::path> dependencies;
    /// Compile for this machine's devices alone. Otherwise a build without `--target` has all the
    /// archs that the manifest and the toolchain allow.
    bool for_this_machine = false;
    /// How many compilers may run at once; 0 leaves it to khub or Ninja.
    int jobs = 0;
    /// Shows the compilers' output only when they fail.
    bool quiet = false;
};

struct BuildOutcome {
    std::string variant;
    fs::path folder;
    std::string id;
    std::optional<Strings> archs;
    /// How many source files were compiled.
    std::size_t compiled = 0;
    /// False when the folder already held exactly this build.
    bool changed = false;

    [[nodiscard]] Value to_value() const;
};

/// The devices to compile for, by backend. An empty list means every device that the backend
/// supports.
using Selection = std::map<std::string, std::vector<Target>>;

/// What `--target` names, else `--backend`; empty without either. Throws for a backend that the
/// manifest lacks.
Selection requested_selection(Services& services, const Manifest& manifest);

/// Reports the manifest's warnings, and throws for a missing file or a wrong `--dep`.
void check_build_inputs(Services& services, const KernelSource& source,
                        const BuildRequest& request);

/// Builds `source` into its `build/VARIANT/` for `--backend`, else for the backend of each
/// `--target`, else for this machine's backend. A kernel without compiled code defaults to all of
/// the manifest's backends. Anything missing is reported before compiling starts, and a failure
/// leaves earlier builds unchanged.
std::vector<BuildOutcome> build_kernel(Services& services, const KernelSource& source,
                                       const BuildRequest& request);

/// For `khub install ./DIR --build`.
std::vector<BuildOutcome> build_for_this_machine(Services& services, const fs::path& folder,
                                                 bool quiet);

}  // namespace khub
