#pragma once

#include <string>
#include <vector>

#include "select/ranking.hpp"

namespace khub {

/// Why no build fits, in few words.
struct Obstacles {
    /// One for each kind of obstacle that stands before the nearest builds.
    Strings lines;
    /// The smallest change of framework or toolkit with which a build would fit; may be empty.
    std::string nearest;
};

/// For candidates that are all `no`.
Obstacles summarize_obstacles(const std::vector<Candidate>& candidates, const Machine& machine);

}  // namespace khub
