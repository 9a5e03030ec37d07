#pragma once

#include <string>
#include <vector>

#include "author/build/build.hpp"
#include "author/build/toolchain.hpp"
#include "base/error.hpp"

namespace khub {

inline void append(Strings& list, const Strings& more) {
    list.insert(list.end(), more.begin(), more.end());
}

/// A source file, and what the tables that list it say about it.
struct CompileUnit {
    std::string path;
    Language language;
    Strings includes;
    Strings flags;
};

/// Everything needed to compile a kernel for one backend. Every tool and file that it names exists.
struct Compilation {
    std::string backend;
    std::string variant;
    FrameworkSetup framework;
    Toolchain toolchain;
    std::vector<CompileUnit> units;
    /// The names in `depends`, and their header folders. The caller of `plan_compilation` fills in
    /// the folders.
    Strings libraries;
    Strings library_includes;
    /// The union of the kernel tables' archs.
    Strings archs;
    fs::path ninja;
};

struct CompilationContext {
    const KernelSource& source;
    const BuildRequest& request;
    /// Null only with pinned compilers.
    const PythonEnvironment* python;
    const Backends& backends;
    Reporter& reporter;
};

/// What a release is compiled with, in place of the environment's framework and compilers.
struct PinnedCompilers {
    VariantName variant;
    FrameworkSetup framework;
    /// The `pinned` member of the plugins' request.
    Value programs;
};

/// Throws if one of the backend's tables is in a language that khub cannot compile.
void require_compilable_tables(const Manifest& manifest, const std::string& backend);

/// Finds the framework and the compilers, and writes nothing. `devices` are the backend's devices
/// to build for; an empty list means all that it supports.
Compilation plan_compilation(const CompilationContext& context, const std::string& backend,
                             const std::vector<Target>& devices,
                             const PinnedCompilers* pinned = nullptr);

/// Raises each flag that asks for a C++ standard older than `standard` to `standard`.
Strings with_standard_at_least(Strings flags, int standard);

/// Compiles what is out of date, and writes the variant's folder.
BuildOutcome run_compilation(const CompilationContext& context, const Compilation& compilation);

}  // namespace khub
