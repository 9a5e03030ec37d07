#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/python_environment.hpp"

namespace khub {

/// The environments of an image or a root file system that its programs would use.
///
/// That is the one that `requested` names in it, else the one that its variables lead to. If those
/// name none, or a system's Python without native packages, an entrypoint may choose any, so all
/// that lie near the root are given.
std::vector<PythonEnvironment> find_image_pythons(const Root& root,
                                                  const std::optional<std::string>& requested);

}  // namespace khub
