#pragma once

#include "install/inventory/inventory.hpp"

namespace khub {

struct InstallationCheck {
    /// A sentence for each.
    Strings problems;
    /// Empty unless the policy, as it is now, knows who signed the build.
    std::string signer;
};

/// Hashes all that importing the entry runs, its link and its dependencies included, and applies
/// the trust policy.
InstallationCheck verify_installed(Services& services, const InventoryEntry& entry);

}  // namespace khub
