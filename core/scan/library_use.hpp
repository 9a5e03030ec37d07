#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.hpp"
#include "check/import_trace.hpp"
#include "scan/library_examiner.hpp"

namespace khub {

/// How a package uses its libraries: by the catalog, or else as its Python code says.
class LibraryUse {
public:
    LibraryUse(const NativePackage& package, const DistributionHabits& habits);

    /// Has `interpreter` read the package's Python code, unless the catalog spares that.
    void trace(const std::optional<fs::path>& interpreter);
    /// Empty until then.
    [[nodiscard]] const ImportTrace& found() const { return trace_; }

    /// How surely importing the package loads the library; nothing if it is not seen to.
    [[nodiscard]] std::optional<Reach> reach_of(const LibraryFinding& library) const;
    /// Whether a string in the code is its file's name, so that it is opened by its path.
    [[nodiscard]] bool is_named(const LibraryFinding& library) const;
    /// How surely the import opens a library by a path that only running would tell.
    [[nodiscard]] std::optional<Reach> computed_load() const;
    [[nodiscard]] bool imports_torch() const;

private:
    const NativePackage& package_;
    const DistributionHabits& habits_;
    ImportTrace trace_;
};

/// Whether one of the catalog's patterns matches.
bool matches_any(const Strings& patterns, const std::string& path);

}  // namespace khub
