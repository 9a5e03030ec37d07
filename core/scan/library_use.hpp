#pragma once

#include <optional>
#include <string>

#include "catalog/catalog.hpp"
#include "check/import_trace.hpp"
#include "scan/library_examiner.hpp"

namespace khub {

/// How a package uses its libraries, according to the catalog or else to its Python code.
class LibraryUse {
public:
    LibraryUse(const NativePackage& package, const DistributionHabits& habits);

    /// Has `interpreter` read the package's Python code, unless the catalog already lists what it
    /// loads.
    void trace(const std::optional<fs::path>& interpreter);
    /// Empty until `trace` is called.
    [[nodiscard]] const ImportTrace& found() const { return trace_; }

    /// How certain it is that importing the package loads the library; nothing if no load was seen.
    [[nodiscard]] std::optional<Reach> reach_of(const LibraryFinding& library) const;
    /// Whether the code has the library's file name in a string, which suggests opening it by path.
    [[nodiscard]] bool is_named(const LibraryFinding& library) const;
    /// How certain it is that the import opens a library by a path computed at run time.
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
