#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/verdict.hpp"
#include "binary/link_faults.hpp"
#include "binary/loader_model.hpp"
#include "check/build_code.hpp"
#include "environment/python_environment.hpp"
#include "format/variant.hpp"

namespace khub {

/// A model of a Python process at the moment when it imports a kernel's library.
struct PythonProcess {
    LoaderModel loader;
    /// Whether the interpreter's own symbols are in the model.
    bool has_interpreter = false;
    /// Folders with libraries that a framework loads by their path, if and when it needs them.
    std::vector<fs::path> framework_folders;

    /// The interpreter, before it has imported anything.
    static PythonProcess start(const PythonEnvironment& python, const std::string& machine);
    /// Torch if it is installed (tvm-ffi imports it too), then tvm-ffi if asked for.
    void import_frameworks(const PythonEnvironment& python, bool with_tvm_ffi);
    /// Both steps.
    static PythonProcess model(const PythonEnvironment& python, const std::string& machine,
                               bool with_tvm_ffi);

    /// The files of this name in `framework_folders`.
    [[nodiscard]] std::vector<fs::path> framework_libraries(const std::string& soname) const;
};

/// The variable that makes Torch show all of its symbols to every library.
inline constexpr const char* torch_global_variable = "TORCH_USE_RTLD_GLOBAL";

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
