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
    /// The store that holds the build, and its receipt. Absent if no cache in use has the build.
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
/// environment or project uses. Returns the removed entries.
std::vector<InventoryEntry> uninstall(Services& services, const std::vector<Spec>& specs);

struct InstallationCheck {
    /// One sentence for each problem.
    Strings problems;
    /// Empty unless the current trust policy recognises the build's signer.
    std::string signer;
};

/// Hashes every file that importing the entry runs, including its link and its dependencies, and
/// applies the trust policy.
InstallationCheck verify_installed(Services& services, const InventoryEntry& entry);

}  // namespace khub
