#pragma once

#include <set>
#include <string>
#include <vector>

#include "author/build/compilation.hpp"

namespace khub {

/// One run of a compiler or linker. Paths are relative to the kernel's folder.
struct BuildStep {
    std::string description;
    Strings arguments;
    Strings inputs;
    std::string output;
    /// Where the compiler lists the headers that it read; empty for the linker.
    std::string depfile;
    /// See `Language::bare_dollars`.
    bool bare_dollars = false;
};

/// The commands that make a variant's library.
///
/// They run in the kernel's folder and use relative paths, so that the folder's name, whatever
/// characters it has, reaches neither a compiler nor the library.
class BuildSteps {
public:
    /// Reads every input once. `work` is the folder for intermediate files, relative to the
    /// kernel's folder.
    BuildSteps(const KernelSource& source, const Compilation& plan, std::string work);

    /// A hash that changes whenever the library would.
    [[nodiscard]] const std::string& code_identity() const { return identity_; }

    /// Writes the generated sources, and returns a step for each unit and then the linker's.
    [[nodiscard]] std::vector<BuildStep> prepare(const std::string& id) const;

private:
    std::string read_inputs();
    [[nodiscard]] bool uses_id(const CompileUnit& unit) const;
    [[nodiscard]] std::string seen_by(const CompileUnit& unit, const std::string& path) const;
    [[nodiscard]] Strings arguments_of(const CompileUnit& unit) const;
    [[nodiscard]] BuildStep compile_step(const CompileUnit& unit, const std::string& id) const;
    [[nodiscard]] BuildStep link_step(const std::vector<BuildStep>& compiles,
                                      const std::string& library) const;
    void translate() const;

    const Compilation& plan_;
    fs::path folder_;
    std::string work_;
    NativeFiles files_;
    bool header_uses_id_ = false;
    std::set<std::string> id_users_;
    /// Declared last, because computing it sets `header_uses_id_` and `id_users_`.
    std::string identity_;
};

}  // namespace khub
