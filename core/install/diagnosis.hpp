#pragma once

#include <string>
#include <vector>

#include "source/services.hpp"

namespace khub {

struct Observation {
    /// `python`, `hub`, or a backend's name.
    std::string subject;
    std::string value;
    /// The flag, variable or file that decided it; may be empty.
    std::string source;
};

struct Ailment {
    std::string subject;
    std::string message;
    std::string fix;
};

struct Diagnosis {
    std::vector<Observation> findings;
    std::vector<Ailment> problems;
};

/// Looks at the devices, Python, the hub, the cache and the links. One part's failure is a problem
/// in the result, and the other parts are still examined.
Diagnosis diagnose(Services& services);

}  // namespace khub
