#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/verdict.hpp"

namespace khub {

class Backend;
class PythonEnvironment;
class Target;

// Checks for what a kernel needs from Torch and Triton in order to launch.

struct StackCheck {
    Judgement judgement;
    /// The files that the result depends on. Some may not exist.
    std::vector<fs::path> consulted;
};

/// `no`, with the topic `torch`, if the environment's Torch has no code that `device` runs. Gives
/// no reason if Torch is for another backend or its device code cannot be read.
StackCheck check_torch_code(const PythonEnvironment& python, const Backend& backend,
                            const Target& device);

/// `unproven`, with the topic `triton`, if the environment's Triton lacks what it needs at the
/// first launch: a C compiler, Python's headers, or a ptxas that knows `device`. No tool is run.
StackCheck check_triton(const PythonEnvironment& python, const Target& device);

/// Everything that `check_triton` depends on besides files, as one string.
std::string triton_settings();

}  // namespace khub
