#pragma once

#include <vector>

#include "wheel/wheel_search.hpp"

namespace khub {

/// The error for when no wheel fits. It lists the closest wheels, and a Torch with which one would
/// fit. `ranked` holds the judgements made during the search.
Error no_wheel_error(const WantedWheel& wanted, const WheelStack& stack, const WheelSearch& search,
                     const std::vector<WheelCandidate>& ranked);

/// The error for when the search stopped after `limit` downloads with wheels still untried.
Error download_limit_error(const WantedWheel& wanted, const WheelStack& stack,
                           const std::vector<WheelCandidate>& ranked, int limit);

}  // namespace khub
