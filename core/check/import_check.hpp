#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/verdict.hpp"
#include "binary/link_faults.hpp"
#include "binary/loader_model.hpp"
#include "check/import_trace.hpp"
#include "environment/python_environment.hpp"
#include "target/target.hpp"

namespace khub {

/// A model of a Python process at the moment when it imports a kernel's library.
struct PythonProcess {
    LoaderModel loader;
    /// Whether the interpreter's own symbols are in the model.
    bool has_interpreter = false;
    /// Folders from which a framework loads libraries by path, when it needs them.
    std::vector<fs::path> framework_folders;
    /// How many of the loader's objects the interpreter started with.
    std::size_t objects_at_start = 0;

    /// The interpreter, before it has imported anything.
    static PythonProcess start(const PythonEnvironment& python, const std::string& machine);
    /// Models importing Torch if it is installed, since tvm-ffi imports it too, and then tvm-ffi if
    /// `with_tvm_ffi` is set.
    void import_frameworks(const PythonEnvironment& python, bool with_tvm_ffi);
    /// `start`, followed by `import_frameworks`.
    static PythonProcess model(const PythonEnvironment& python, const std::string& machine,
                               bool with_tvm_ffi);

    /// The path of `soname` in each of `framework_folders`, whether or not the file exists.
    [[nodiscard]] std::vector<fs::path> framework_libraries(const std::string& soname) const;
};

/// The variable that makes Torch load its libraries with `RTLD_GLOBAL`.
inline constexpr const char* torch_global_variable = "TORCH_USE_RTLD_GLOBAL";

/// Judges what would happen when a Python process loads one library of a build.
class ImportCheck {
public:
    struct Context {
        /// Absolute.
        const fs::path& folder;
        const PythonEnvironment& python;
        /// The CPU target. Its features and glibc version are checked if it states them.
        const Target& host;
        const Strings& driver_libraries;
        /// The package's libraries, relative to `folder`.
        const Strings& libraries;
        /// The trace of the package's Python code. May be empty.
        const ImportTrace& trace;
        bool is_named_cxx98 = false;
        /// tvm-ffi loads a build's libraries itself, and resolves their symbols lazily.
        bool is_for_tvm_ffi = false;
        /// Patterns for the symbols that `driver_libraries` define. If empty, they may define any
        /// symbol.
        Strings driver_symbols;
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
    /// Whether a string in the Python code names this library's file, in any version.
    [[nodiscard]] bool names(const std::string& library) const;
    [[nodiscard]] bool uses(const char* word) const { return context_.trace.uses.contains(word); }
    [[nodiscard]] LoaderModel::Fallback fallback() const;
    [[nodiscard]] std::string explain_in(const LinkFault& fault, const LoadGroup& group) const;
    void judge_limits(const LoadedObject& object);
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
