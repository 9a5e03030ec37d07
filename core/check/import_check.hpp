#pragma once

#include <string>

#include "base/verdict.hpp"
#include "binary/link_faults.hpp"
#include "check/build_code.hpp"
#include "check/python_process.hpp"
#include "format/variant.hpp"

namespace khub {

/// Judges what would happen when a Python process loads one library of a build.
class ImportCheck {
public:
    struct Context {
        /// Absolute.
        const fs::path& folder;
        const VariantName& variant;
        const PythonEnvironment& python;
        const Strings& driver_libraries;
        BuildCode& code;
    };

    /// The library is added to `process`.
    static Judgement run(const Context& context, PythonProcess& process,
                         const std::string& library);

private:
    struct Doubts {
        /// Libraries that should be visible and were not found, other than the driver's.
        Strings gaps;
        bool binds_lazily = false;
        bool imports_other_packages = false;
    };

    ImportCheck(const Context& context, PythonProcess& process);

    void check(const std::string& library);
    [[nodiscard]] std::vector<fs::path> preloadable(const std::string& soname) const;
    [[nodiscard]] bool imports_other_packages() const;
    void judge_library(const LinkFault& fault);
    void judge_symbols(const std::vector<LinkFault>& faults, const LoadGroup& group);
    /// Why a symbol that was not found might do no harm at import.
    [[nodiscard]] std::optional<std::string> doubt(const LinkFault& fault,
                                                   const Doubts& doubts) const;
    void add(Verdict verdict, std::string topic, const LoadedObject& object,
             const std::string& text);

    const Context& context_;
    PythonProcess& process_;
    /// What the interpreter and the frameworks need, and the model did not find.
    Strings missing_before_;
    Judgement judgement_;
};

}  // namespace khub
