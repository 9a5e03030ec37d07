#pragma once

#include <vector>

#include "environment/link.hpp"
#include "scan/package_verdict.hpp"

namespace khub {

/// A linked kernel, described as a package whose folder is the build's folder.
struct LinkedKernel {
    Link link;
    NativePackage package;
};

std::vector<LinkedKernel> find_kernels(const PythonEnvironment& python);

/// Adds the checks specific to kernels: the build's name, the device code of each source file, and
/// what the install found out about the Python code.
void judge_as_kernel(PackageVerdict& verdict, const LinkedKernel& kernel,
                     const LibraryExaminer& examiner);

}  // namespace khub
