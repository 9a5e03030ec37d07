#pragma once

#include "base/value.hpp"
#include "project/project.hpp"

namespace khub {

/// The lock as a CycloneDX 1.6 bill of materials, with a component for each kernel. With `--target`
/// it lists only the builds that those machines take. The result depends only on the project's
/// files.
Value bill_of_materials(Services& services, const Project& project, const Lock& whole);

}  // namespace khub
