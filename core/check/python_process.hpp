#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/loader_model.hpp"
#include "environment/python_environment.hpp"

namespace khub {

/// A model of a Python process at the moment when it imports a kernel's library.
struct PythonProcess {
    LoaderModel loader;
    /// Whether the interpreter's own symbols are in the model.
    bool has_interpreter = false;
    /// Folders with libraries that a framework loads by their path, if and when it needs them.
    std::vector<fs::path> framework_folders;

    /// The interpreter, then Torch if it is installed (tvm-ffi imports it too), then tvm-ffi if
    /// asked for.
    static PythonProcess model(const PythonEnvironment& python, const std::string& machine,
                               bool with_tvm_ffi);

    /// The files of this name in `framework_folders`.
    [[nodiscard]] std::vector<fs::path> framework_libraries(const std::string& soname) const;
};

/// The variable that makes Torch show all of its symbols to every library.
inline constexpr const char* torch_global_variable = "TORCH_USE_RTLD_GLOBAL";

}  // namespace khub
