#pragma once

#include "project/sync.hpp"

namespace khub {

/// What `sync` would change in the cache and the environment, each as a clause. It downloads
/// nothing. A missing or outdated lock is `Errc::lock_outdated`.
Strings check_sync(Services& services, const Project& project, const SyncOptions& options);

}  // namespace khub
