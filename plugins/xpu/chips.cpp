#include "xpu/chips.hpp"

#include <array>

#include "base/text.hpp"

namespace khub::plugin {
namespace {

constexpr std::array<Chip, 10> chips{{
    {"pvc", "12.60.7", "", "xe-hpc", "0bd0 0bd5-0bdb 0b69 0b6e", false},
    {"dg2-g10", "12.55.8", "ats-m150", "dg2 xe-hpg", "56a0 56a1 56c0 56c2", false},
    {"mtl-u", "12.70.4", "arl-u arl-s", "xe-lpg", "7d40 7d41 7d45 7d67", true},
    {"mtl-h", "12.71.4", "", "mtl-u xe-lpg", "7d55 7dd5", true},
    {"arl-h", "12.74.4", "", "", "7d51 7dd1", true},
    {"bmg-g21", "20.1.0", "", "bmg", "e20b e20c e211 e212", false},
    {"bmg-g31", "20.2.0", "", "bmg-g21 bmg", "e220-e223", false},
    {"lnl-m", "20.4.4", "", "bmg-g21", "6420 64a0 64b0", true},
    {"ptl-h", "30.0.4", "", "", "b080-b087 b08f", true},
    {"ptl-u", "30.1.0", "", "ptl-h", "b090 b0a0 b0b0", true},
}};

}  // namespace

const Chip* find_chip(std::string_view name) {
    for (const Chip& chip : chips) {
        if (name == chip.name || name == chip.ip_version ||
            (!name.empty() && contains(split(chip.other_names, ' '), name))) {
            return &chip;
        }
    }
    return nullptr;
}

const Chip* find_chip_by_pci_id(std::int64_t id) {
    for (const Chip& chip : chips) {
        for (const std::string& item : split(chip.pci_ids, ' ')) {
            const Strings ends = split(item, '-');
            if (parse_integer(ends.front(), 16) <= id && id <= parse_integer(ends.back(), 16)) {
                return &chip;
            }
        }
    }
    return nullptr;
}

}  // namespace khub::plugin
