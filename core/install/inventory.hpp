#pragma once

#include <optional>
#include <vector>

#include "environment/link.hpp"
#include "source/services.hpp"
#include "store/store.hpp"

namespace khub {

/// A kernel that is linked into the environment, or that was installed without a link.
struct InventoryEntry {
    LinkedBuild build;
    std::optional<Link> link;
    /// The store that holds it, and its receipt there; absent if no cache in use has it.
    std::optional<Store> store;
    std::optional<Receipt> receipt;
};

/// Sorted by kernel.
std::vector<InventoryEntry> take_inventory(Services& services);

/// The entries that a spec names, by id, alias or import name. Throws `Errc::not_found` for none.
std::vector<InventoryEntry> select_installed(Services& services,
                                             const std::vector<InventoryEntry>& inventory,
                                             const Spec& spec);

/// Removes the links, the dependencies that nothing else needs, and the builds that no other
/// environment or project uses. Returns all that went.
std::vector<InventoryEntry> uninstall(Services& services, const std::vector<Spec>& specs);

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
