#pragma once

#include <cstdint>
#include <string_view>

namespace khub::plugin {

/// An Intel GPU that oneAPI compiles for.
struct Chip {
    std::string_view name;
    std::string_view ip_version;
    /// Other names for it, and the chips and families whose code it also runs, between spaces.
    std::string_view other_names;
    std::string_view also_runs;
    /// PCI ids in hex, and ranges of them, between spaces.
    std::string_view pci_ids;
    bool integrated = false;
};

/// By any of its names or by its IP version; nullptr when unknown.
const Chip* find_chip(std::string_view name);
const Chip* find_chip_by_pci_id(std::int64_t id);

}  // namespace khub::plugin
