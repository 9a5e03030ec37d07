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
    /// Lists the files, and knows nothing of the Python code yet. `name` is the kernel's.
    BuildCode(const fs::path& folder, const std::string& name);

    /// Follows the import as this environment would run it.
    void trace_in(const PythonEnvironment& python, Strings provided);
    /// Follows it with any Python, and judges nothing outside the build.
    void trace_with(const fs::path& interpreter);

    /// Absolute, without symlinks.
    [[nodiscard]] const fs::path& folder() const { return folder_; }
    /// The `id` in `metadata.json`, or empty.
    [[nodiscard]] const std::string& id() const { return id_; }
    /// The same for two builds that Python loads as one module.
    [[nodiscard]] const std::string& identity() const { return identity_; }
    /// The files that are named like libraries, relative to the folder and sorted.
    [[nodiscard]] const Strings& libraries() const { return libraries_; }
    /// Whether it has an `__init__.py` where a loader looks for one.
    [[nodiscard]] bool is_package() const { return root_.has_value(); }
    /// Empty until it was traced.
    [[nodiscard]] const ImportTrace& trace() const { return trace_; }

    /// How surely the Python code loads one of `libraries`; nothing if it never names it.
    [[nodiscard]] std::optional<Reach> reach_of(const std::string& library) const;
    /// Whether the import loads it, by the code or because it is named after the `id`.
    [[nodiscard]] bool is_imported(const std::string& library) const;

    /// The trace's faults in words. The topic is `package` for what the environment lacks,
    /// `syntax`, `raise`, `import-check` for what was not checked, and else `import`. `python` is
    /// for messages.
    [[nodiscard]] Judgement judge_import(const std::string& python) const;

private:
    void run_trace(const fs::path& interpreter, TraceRequest request);

    fs::path folder_;
    std::string id_;
    std::string identity_;
    Strings libraries_;
    Strings link_names_;
    std::optional<TraceRequest::Root> root_;
    ImportTrace trace_;
};

}  // namespace khub
