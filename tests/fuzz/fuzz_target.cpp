#include "fuzz_target.hpp"

#include <stdexcept>

namespace khub {

std::vector<FuzzTarget> all_fuzz_targets() {
    std::vector<FuzzTarget> targets = text_fuzz_targets();
    for (const FuzzTarget& target : binary_fuzz_targets()) {
        targets.push_back(target);
    }
    return targets;
}

void require_property(bool holds, const char* property) {
    if (!holds) {
        throw std::logic_error(std::string("a property does not hold: ") + property);
    }
}

}  // namespace khub
