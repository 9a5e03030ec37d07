#include "scan/library_use.hpp"

#include <algorithm>

#include "binary/native_library.hpp"

namespace khub {
namespace {

std::optional<Reach> reach_in(const ImportTrace::Reached& reached, const std::string& key) {
    const auto found = reached.find(key);
    return found == reached.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

bool matches_any(const Strings& patterns, const std::string& path) {
    return std::ranges::any_of(
        patterns, [&](const std::string& pattern) { return glob_match(pattern, path); });
}

LibraryUse::LibraryUse(const NativePackage& package, const DistributionHabits& habits)
    : package_(package), habits_(habits) {}

void LibraryUse::trace(const std::optional<fs::path>& interpreter) {
    if (!habits_.loads.empty() || package_.entries.empty()) {
        return;
    }
    trace_ = interpreter
                 ? ImportTracer(*interpreter).trace({.roots = package_.entries})
                 : ImportTrace{.failure = "this machine has no Python to read its code with"};
    for (const ImportFault& fault : trace_.faults) {
        if (fault.kind == "syntax" || fault.kind == "unread") {
            trace_.failure =
                fmt::format("`{}` could not be read: {}",
                            fault.file.lexically_relative(package_.folder).native(), fault.detail);
        }
    }
}

std::optional<Reach> LibraryUse::reach_of(const LibraryFinding& library) const {
    const fs::path path = (package_.folder / library.path).lexically_normal();
    const std::string stem = library_stem(library.path);
    if (package_.is_lone_library || matches_any(habits_.loads, library.path)) {
        return Reach::always;
    }
    if (matches_any(habits_.on_use, library.path)) {
        return Reach::conditional;
    }
    std::optional<Reach> reach =
        std::max(reach_in(trace_.loads, path), reach_in(trace_.loads, path.filename()));
    if (library.is_extension) {
        // The tracer reports one file for each module, and it may be the build for another Python.
        const std::string start = path.parent_path() / (stem + ".");
        for (auto load = trace_.loads.lower_bound(start);
             load != trace_.loads.end() && load->first.starts_with(start); ++load) {
            reach = std::max(reach, std::optional(load->second));
        }
    }
    const auto misses_it = [&](const ImportFault& fault) {
        return (fault.kind == "own-name" && fault.detail == stem) ||
               (fault.kind == "own-module" && ("." + fault.subject).ends_with("." + stem));
    };
    if (library.is_absent && std::ranges::any_of(trace_.faults, misses_it)) {
        return Reach::always;
    }
    // A top-level extension module is imported by its package, or else by the user.
    if (library.is_extension && !contains(library.path, "/")) {
        const Reach by_user = package_.entries.empty() ? Reach::always : Reach::conditional;
        reach = std::max(reach, std::optional(reach_in(trace_.packages, stem).value_or(by_user)));
    }
    const auto named = reach_in(trace_.named_libraries, path.filename());
    if (!reach && named && computed_load()) {
        // The named library is probably what the computed load opens, but that is not certain.
        const Reach likely = std::min(*named, *computed_load());
        return likely == Reach::always ? Reach::conditional : likely;
    }
    return reach;
}

bool LibraryUse::is_named(const LibraryFinding& library) const {
    return trace_.named_libraries.contains(fs::path(library.path).filename());
}

std::optional<Reach> LibraryUse::computed_load() const {
    return reach_in(trace_.loads, "");
}

bool LibraryUse::imports_torch() const {
    return reach_in(trace_.packages, "torch") >= Reach::caught;
}

}  // namespace khub
