#pragma once

#include <map>
#include <string>

#include "format/metadata.hpp"

namespace khub {

/// `khub.operations`: from a name to its Torch schema.
std::map<std::string, std::string> operations_in(const Metadata& metadata);

}  // namespace khub
