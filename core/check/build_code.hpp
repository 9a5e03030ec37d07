#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "check/import_trace.hpp"

namespace khub {

class PythonEnvironment;

/// A build's libraries, and what importing its Python code would do.
class BuildCode {
public:
    /// Lists the build's files, without reading the Python code yet. `name` is the kernel's name.
    BuildCode(const fs::path& folder, const std::string& name);

    /// Traces the import as this environment would run it. `provided` is as in `TraceRequest`.
    /// `started` is a tracer of that environment, or nullptr.
    void trace_in(const PythonEnvironment& python, Strings provided, ImportTracer* started);
    /// Traces the import with any Python, without checking imports of other packages.
    void trace_with(const fs::path& interpreter);

    /// Absolute, without symlinks.
    [[nodiscard]] const fs::path& folder() const { return folder_; }
    /// The `id` in `metadata.json`, or empty.
    [[nodiscard]] const std::string& id() const { return id_; }
    /// A hash that is equal for two builds that Python would load as the same module.
    [[nodiscard]] const std::string& identity() const { return identity_; }
    /// The files that are named like libraries, relative to the folder and sorted.
    [[nodiscard]] const Strings& libraries() const { return libraries_; }
    /// Whether the build has an `__init__.py` where the loader looks for one.
    [[nodiscard]] bool is_package() const { return root_.has_value(); }
    /// Empty until `trace_in` or `trace_with` is called.
    [[nodiscard]] const ImportTrace& trace() const { return trace_; }

    /// How surely the Python code loads one of `libraries`. Nothing if the code never names that
    /// library.
    [[nodiscard]] std::optional<Reach> reach_of(const std::string& library) const;
    /// Whether importing the build is sure to load the library: the code always loads it, or it is
    /// named after the build's `id`.
    [[nodiscard]] bool is_imported(const std::string& library) const;

    /// Describes the trace's faults. The topic is `package` for something that the environment
    /// lacks, `import-check` for code that was not checked, `syntax`, `raise`, or else `import`.
    /// `python` names the interpreter in messages.
    [[nodiscard]] Judgement judge_import(const std::string& python) const;

private:
    void run_trace(const fs::path& interpreter, TraceRequest request,
                   ImportTracer* started = nullptr);

    fs::path folder_;
    std::string id_;
    std::string identity_;
    Strings libraries_;
    Strings link_names_;
    std::optional<TraceRequest::Root> root_;
    ImportTrace trace_;
};

}  // namespace khub
