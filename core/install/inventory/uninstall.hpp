#pragma once

#include "install/inventory/inventory.hpp"

namespace khub {

/// Removes the links, the dependencies that nothing else needs, and the builds that no other
/// environment or project uses. Returns all that went.
std::vector<InventoryEntry> uninstall(Services& services, const std::vector<Spec>& specs);

}  // namespace khub
