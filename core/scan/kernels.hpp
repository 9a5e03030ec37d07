#pragma once

#include <vector>

#include "environment/link.hpp"
#include "scan/package_verdict.hpp"

namespace khub {

/// A kernel that khub made importable, as a package whose folder is its build's.
struct LinkedKernel {
    Link link;
    NativePackage package;
};

std::vector<LinkedKernel> find_kernels(const PythonEnvironment& python);

/// Adds what only a kernel has: its build's name, its device code source file by source file, and
/// what its install found out about its Python code.
void judge_as_kernel(PackageVerdict& verdict, const LinkedKernel& kernel,
                     const LibraryExaminer& examiner);

}  // namespace khub
