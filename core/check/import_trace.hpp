#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace khub {

/// How surely importing a package runs a statement, from least to most.
enum class Reach {
    /// In a function that the import is not seen to call.
    later,
    /// Behind a condition that only running would decide.
    conditional,
    /// It runs, but inside a `try` that would hide its failure.
    caught,
    /// It runs, and its failure fails the import.
    always,
};

struct TraceRequest {
    /// A top-level module or package, whose own modules are followed.
    struct Root {
        std::string name;
        /// Its `__init__.py`, source or library; empty for a namespace package.
        fs::path file;
        /// Its `__path__`, in which a `.zip` counts as a folder; empty for a plain module.
        std::vector<fs::path> folders;
    };

    std::vector<Root> roots;
    /// Give the site folders only if the interpreter is the one that will import the package.
    /// Imports of other packages are then judged too, and tests of `sys.version_info` decided.
    std::optional<std::vector<fs::path>> site_folders;
    /// The names by which users import the package, but its own code cannot.
    Strings link_names;
    /// Packages that are there during the import, installed or not.
    Strings provided;
    /// Also compiles each file that is sure to be imported, which doubles the time.
    bool check_syntax = false;
    /// Also reads the modules that only functions import.
    bool follow_later = false;
};

/// An exception that would end the import.
struct ImportFault {
    /// Which says what `subject` and `detail` are.
    ///
    ///     package, module   `subject` is not in the environment
    ///     name              the installed module `subject` lacks the name `detail`
    ///     attribute         the standard library's module `subject` lacks the attribute `detail`
    ///     own-module        the package lacks its module `subject`
    ///     own-name, cycle   its module `subject` lacks the name `detail`, or does not have it yet
    ///     library           it lacks the file `subject`, which it loads by its path
    ///     other-python      its extension module `subject` is named for another Python
    ///     self              `subject` starts with one of `link_names`
    ///     beyond            the relative import `subject` leaves the package
    ///     raise             a `raise` of `subject` is reached, with the message `detail`
    ///     archive           the file is not in its zip file, or that is damaged
    ///     pointer           the file is a Git LFS pointer
    ///     syntax, unread    the file cannot be compiled, or was not read, because of `detail`
    std::string kind;
    std::string subject;
    std::string detail;
    fs::path file;
    int line = 0;
    /// False if it is only likely, or if installing a package would cure it.
    bool is_certain = false;
};

/// What importing the roots would do.
struct ImportTrace {
    using Reached = std::map<std::string, Reach>;

    /// Why there is no trace, as in "`python3` timed out"; else empty.
    std::string failure;
    std::vector<ImportFault> faults;
    /// The paths of the package's sources.
    Reached modules;
    /// The paths of its extension modules, and what it gives to `load_library`, `ctypes.CDLL` and
    /// the like: a path, a soname, or an empty text for one that is computed.
    Reached loads;
    /// The strings that look like a library's file name, without their folders.
    Reached named_libraries;
    /// The top-level names of the other packages that it imports, without the standard library.
    Reached packages;
    /// The Torch namespaces, and the `namespace::operator`s, that its Python code defines.
    Reached definitions;
    /// The `NAME` of each `ops = torch.ops.NAME`.
    Reached operations;
    /// Which it uses of `triton.jit`, `ctypes` (to open a library), `RTLD_GLOBAL` and `RTLD_LAZY`.
    Reached uses;
    /// The files that the faults, or their absence, rest on. Some do not exist.
    std::vector<fs::path> consulted;
};

/// Has `interpreter` read the package's sources with its own `ast`. It is isolated, so it runs
/// neither the package's code nor that of an environment's `.pth` files, and it writes nothing.
ImportTrace trace_imports(const fs::path& interpreter, const TraceRequest& request);

}  // namespace khub
