#pragma once

#include <string>
#include <vector>

#include "format/release.hpp"

namespace khub {

class Project;
class Services;

struct AuditFinding {
    /// The release without its builds.
    Release release;
    Yank yank;
    /// What the user can do about it.
    std::string fix;
};

struct Audit {
    std::size_t kernels = 0;
    std::vector<AuditFinding> findings;
};

/// Checks every build in the project's lock against its repository's advisories. Offline, it uses
/// the cached advisories and warns.
Audit audit_project(Services& services, const Project& project);

}  // namespace khub
