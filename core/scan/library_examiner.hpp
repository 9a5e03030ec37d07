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
    /// Why the library would not load.
    Judgement links;
    /// Why its device code would not launch, or its runtime would not start.
    Judgement code;

    Strings needed;
    bool is_absent = false;
    bool is_damaged = false;
    /// The file is named like a library, but is a program, a device image or a linker script.
    bool is_no_library = false;
    bool is_for_another_cpu = false;
    /// The file name has another Python version's tag. Only `import` cares about the tag.
    bool is_for_another_python = false;
    bool is_extension = false;
    /// The library loads only after Torch is imported, but its package does not require Torch.
    bool needs_torch_first = false;

    /// The backend whose device code, runtime or driver the library has or needs; empty for none.
    std::string backend;
    bool has_device_code = false;
    /// The major version of that backend's toolkit.
    std::optional<Version> toolkit;

    [[nodiscard]] Verdict verdict() const { return std::max(links.verdict(), code.verdict()); }
    [[nodiscard]] bool links_torch() const;
};

/// The package's libraries that are opened before the library being checked.
struct OpenedBefore {
    /// Libraries that are known to load.
    Strings loaded;
    /// Whether the symbols of `loaded` are visible to every library.
    bool are_global = false;
    /// Libraries opened because the checked library needs them, so their faults count against it.
    Strings siblings;
};

/// Runs the import check and the plugins' checks on single libraries, for one environment on one
/// machine. Thread-safe.
class LibraryExaminer {
public:
    /// Without `python`, symbols are not resolved, and `why_no_python` says why, as a clause.
    LibraryExaminer(const Backends& backends, const ScanTarget& target, const std::string& cpu,
                    const PythonEnvironment* python, std::string why_no_python = {});

    /// Reads the file and judges its device code. Sets `links` only if the file itself is unusable.
    [[nodiscard]] LibraryFinding read(const NativePackage& package, const std::string& path) const;
    /// Resolves the library's symbols, in a process that has imported Torch if `is_after_torch`.
    void link(const NativePackage& package, LibraryFinding& library, bool is_after_torch) const;
    /// Like `link`, but uses what the trace showed about the package's Python code.
    void link_again(const NativePackage& package, LibraryFinding& library, const ImportTrace& trace,
                    const OpenedBefore& before) const;

    [[nodiscard]] const Machine& machine() const { return machine_; }
    [[nodiscard]] const Backend& backend() const { return *backend_; }
    [[nodiscard]] const PythonEnvironment* python() const { return python_; }
    [[nodiscard]] const Root& root() const { return root_; }
    /// Returns nullptr if the environment has no Torch.
    [[nodiscard]] const InstalledTorch* torch() const;
    /// Why `import torch` would fail.
    [[nodiscard]] const Judgement& torch_links() const { return torch_links_; }
    /// The toolkit's display name, such as `CUDA`.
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
    /// The machine's own backend comes first.
    std::vector<const Backend*> accelerators_;
    Strings driver_libraries_;
    /// Whether to assume that the driver is present. A container gets the driver's libraries when
    /// it starts, and a described machine is taken to have them.
    bool has_driver_ = false;
    /// Models of the Python process before and after it imports the frameworks.
    std::optional<PythonProcess> bare_;
    std::optional<PythonProcess> framed_;
    Judgement torch_links_;
};

/// Whether the package's Python code has imported Torch or tvm-ffi by the time it loads a library.
bool loads_after_frameworks(const NativePackage& package,
                            const std::vector<LibraryFinding>& libraries);

}  // namespace khub
