#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"

namespace khub {

/// How surely importing a package runs a statement, from least to most.
enum class Reach {
    /// In a function that the import is not seen to call.
    later,
    /// Behind a condition that cannot be decided without running the code.
    conditional,
    /// The statement runs, but inside a `try` that would hide its failure.
    caught,
    /// The statement runs, and its failure fails the import.
    always,
};

struct TraceRequest {
    /// A top-level module or package, whose own modules are followed.
    struct Root {
        std::string name;
        /// The root's `__init__.py`, source file or library. Empty for a namespace package.
        fs::path file;
        /// The root's `__path__`, in which a `.zip` counts as a folder. Empty for a plain module.
        std::vector<fs::path> folders;
    };

    std::vector<Root> roots;
    /// Set this only if the interpreter is the one that will import the package. The trace then
    /// also checks imports of other packages, and evaluates tests of `sys.version_info`.
    std::optional<std::vector<fs::path>> site_folders;
    /// The names by which users import the package. The package's own code cannot use them.
    Strings link_names;
    /// Packages to treat as available during the import, whether or not they are installed.
    Strings provided;
    /// Also compiles each file that is sure to be imported, which doubles the time.
    bool check_syntax = false;
    /// Also reads the modules that only functions import.
    bool follow_later = false;
};

/// An exception that would end the import.
struct ImportFault {
    /// The kind of fault, which determines what `subject` and `detail` mean:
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
    /// False if the fault is only likely, or if installing a package would fix it.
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
    /// The paths of the package's extension modules, and the arguments that it passes to
    /// `load_library`, `ctypes.CDLL` and the like: a path, a soname, or an empty string if the
    /// argument is computed.
    Reached loads;
    /// The strings that look like a library's file name, without their folders.
    Reached named_libraries;
    /// The top-level names of the other packages that the code imports, except the standard
    /// library.
    Reached packages;
    /// The Torch namespaces, and the `namespace::operator`s, that the Python code defines.
    Reached definitions;
    /// The `NAME` of each `ops = torch.ops.NAME`.
    Reached operations;
    /// Which of `triton.jit`, `ctypes` (to open a library), `RTLD_GLOBAL` and `RTLD_LAZY` the code
    /// uses.
    Reached uses;
    /// The files that the result depends on. Some may not exist.
    std::vector<fs::path> consulted;
};

/// Runs an interpreter to parse the package's sources with its own `ast` module. The interpreter
/// runs in isolated mode, executes neither the package's code nor any `.pth` file, and writes
/// only its own bytecode, to the user's cache.
///
/// Python takes longer to start than most traces take, so it starts on construction and waits.
class ImportTracer {
public:
    explicit ImportTracer(const fs::path& interpreter);
    ImportTracer(const ImportTracer&) = delete;
    ImportTracer& operator=(const ImportTracer&) = delete;
    ~ImportTracer();

    /// May be called once.
    ImportTrace trace(const TraceRequest& request);

private:
    fs::path interpreter_;
    std::promise<std::string> request_;
    std::future<ProcessResult> result_;
};

}  // namespace khub
