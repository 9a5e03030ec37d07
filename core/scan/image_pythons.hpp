#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/python_environment.hpp"

namespace khub {

/// The Python environments that the programs of an image or a root file system would use.
///
/// This is the environment at `requested`, else the one that the image's variables select. If they
/// select none, or only a system Python without native packages, an entrypoint could use any
/// environment, so all those near the root are returned.
std::vector<PythonEnvironment> find_image_pythons(const Root& root,
                                                  const std::optional<std::string>& requested);

}  // namespace khub
