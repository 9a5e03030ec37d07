#pragma once

#include <vector>

#include "wheel/wheel_search.hpp"

namespace khub {

/// Why no wheel was picked, with the nearest ones and the Torch that one of them is for. `ranked`
/// has been judged as far as the search went.
Error no_wheel_error(const WantedWheel& wanted, const WheelStack& stack, const WheelSearch& search,
                     const std::vector<WheelCandidate>& ranked);

/// The same when wheels were left untried, because `limit` had been downloaded.
Error download_limit_error(const WantedWheel& wanted, const WheelStack& stack,
                           const std::vector<WheelCandidate>& ranked, int limit);

}  // namespace khub
