#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/verdict.hpp"

namespace khub {

class Backend;
class PythonEnvironment;
class Target;

// What a kernel needs around it to launch, beyond its own files.

struct StackCheck {
    Judgement judgement;
    /// The files that the answer rests on. Some do not exist.
    std::vector<fs::path> consulted;
};

/// `no`, with the topic `torch`, if the environment's Torch has no code that `device` runs. It
/// says nothing of a Torch for another backend, or one whose code cannot be read.
StackCheck check_torch_code(const PythonEnvironment& python, const Backend& backend,
                            const Target& device);

/// `unproven`, with the topic `triton`, if the environment's Triton lacks what it needs at the
/// first launch: a C compiler, Python's headers, or a ptxas that knows `device`. No tool is run.
StackCheck check_triton(const PythonEnvironment& python, const Target& device);

/// All that `check_triton` depends on beside its files, as one text.
std::string triton_settings();

}  // namespace khub
