#pragma once

#include <string>
#include <vector>

#include "format/release.hpp"

namespace khub {

class Project;
class Services;

struct AuditFinding {
    /// Without its builds.
    Release release;
    Yank yank;
    /// What the user can do about it.
    std::string fix;
};

struct Audit {
    std::size_t kernels = 0;
    std::vector<AuditFinding> findings;
};

/// Holds every build of the project's lock against its repository's advisories. Offline, those that
/// the cache last saw are used, with a warning.
Audit audit_project(Services& services, const Project& project);

}  // namespace khub
