#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/import_check.hpp"
#include "scan/image_driver.hpp"
#include "scan/native_package.hpp"
#include "scan/scan_target.hpp"

namespace khub {

class Backend;

/// What one library of a package showed, whether or not anything loads it.
struct LibraryFinding {
    /// Relative to the package's folder.
    std::string path;
    /// Why it would not load.
    Judgement links;
    /// Why its device code would not launch, or its runtime would not start.
    Judgement code;

    Strings needed;
    bool is_absent = false;
    bool is_damaged = false;
    /// A program, a device image or a linker script, which only has a library's name.
    bool is_no_library = false;
    bool is_for_another_cpu = false;
    /// Its name has another Python's tag, which only `import` looks at.
    bool is_for_another_python = false;
    bool is_extension = false;
    /// It links only in a process that has imported Torch, and its package does not require Torch.
    bool needs_torch_first = false;

    /// The backend whose device code, runtime or driver it has or needs; empty for none.
    std::string backend;
    bool has_device_code = false;
    /// The major of that backend's toolkit.
    std::optional<Version> toolkit;

    [[nodiscard]] Verdict verdict() const { return std::max(links.verdict(), code.verdict()); }
    [[nodiscard]] bool links_torch() const;
};

/// The package's libraries that are opened before a given one.
struct OpenedBefore {
    /// They work.
    Strings loaded;
    /// Whether every library sees their symbols.
    bool are_global = false;
    /// Opened for the given one's sake, so that their faults are its own.
    Strings siblings;
};

/// Puts the questions of `check` and of the plugins to single libraries, for one environment on
/// one machine. Any thread may ask.
class LibraryExaminer {
public:
    /// Without `python` no links are checked, and `why_no_python` says why, as a clause.
    LibraryExaminer(const Backends& backends, const ScanTarget& target, const std::string& cpu,
                    const PythonEnvironment* python, std::string why_no_python = {});

    /// Reads the file and judges its device code. `links` is set only for one that cannot be read.
    [[nodiscard]] LibraryFinding read(const NativePackage& package, const std::string& path) const;
    /// Resolves its links, in a process that has imported Torch if `is_after_torch`.
    void link(const NativePackage& package, LibraryFinding& library, bool is_after_torch) const;
    /// The same, once it is known what the package's Python code does.
    void link_again(const NativePackage& package, LibraryFinding& library, const ImportTrace& trace,
                    const OpenedBefore& before) const;

    [[nodiscard]] const Machine& machine() const { return machine_; }
    [[nodiscard]] const Backend& backend() const { return *backend_; }
    [[nodiscard]] const PythonEnvironment* python() const { return python_; }
    [[nodiscard]] const Root& root() const { return root_; }
    /// nullptr without one.
    [[nodiscard]] const InstalledTorch* torch() const;
    /// Why `import torch` would fail.
    [[nodiscard]] const Judgement& torch_links() const { return torch_links_; }
    /// As people write it: `CUDA`.
    [[nodiscard]] std::string toolkit_title(const std::string& backend) const;
    /// nullptr without a Python.
    [[nodiscard]] const LoaderModel* loader() const { return bare_ ? &bare_->loader : nullptr; }

private:
    void load_torch();
    void read_device_code(const fs::path& file, LibraryFinding& library) const;
    [[nodiscard]] Judgement judge_code(const Backend& backend, const Value& inspection,
                                       bool is_own_code) const;
    [[nodiscard]] Judgement run_check(const NativePackage& package, const std::string& path,
                                      PythonProcess& process, const ImportTrace& trace) const;

    const Backends& backends_;
    const PythonEnvironment* python_;
    Root root_;
    std::string why_no_python_;
    std::string cpu_;
    bool is_described_;
    Machine machine_;
    const Backend* backend_;
    ImageDriver image_driver_;
    /// The machine's own comes first.
    std::vector<const Backend*> accelerators_;
    Strings driver_libraries_;
    /// A container gets the driver's libraries when it starts, and a described machine has them.
    bool has_driver_ = false;
    /// The interpreter alone, and after importing the frameworks.
    std::optional<PythonProcess> bare_;
    std::optional<PythonProcess> framed_;
    Judgement torch_links_;
};

/// Whether the package's Python code has imported Torch or tvm-ffi by the time it loads a library.
bool loads_after_frameworks(const NativePackage& package,
                            const std::vector<LibraryFinding>& libraries);

}  // namespace khub
