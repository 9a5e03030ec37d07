#include "format/lock.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace khub {
namespace {

const ProjectTarget* find_target(const Lock& lock, std::string_view name) {
    for (const ProjectTarget& target : lock.targets) {
        if (to_lower(target.name) == to_lower(name)) {
            return &target;
        }
    }
    return nullptr;
}

std::string describe_change(const Request& before, const Request& now) {
    if (to_lower(before.to_string()) != to_lower(now.to_string())) {
        return fmt::format("`{}` became `{}`", before.to_string(), now.to_string());
    }
    return fmt::format("the `{}` of `{}` changed",
                       before.targets == now.targets ? "when" : "targets", now.name);
}

}  // namespace

const LockedRequest* Lock::find_request(std::string_view name) const {
    const std::string wanted = to_lower(name);
    for (const LockedRequest& locked : requests) {
        if (to_lower(locked.request.name) == wanted) {
            return &locked;
        }
    }
    return nullptr;
}

const LockedKernel* Lock::kernel_for(std::string_view name) const {
    if (const LockedRequest* locked = find_request(name)) {
        for (const LockedKernel& kernel : kernels) {
            // Writing out each label would be most of the time in a large project.
            if (contains(locked->kernel, kernel.release.repo.name()) &&
                kernel.release.to_string() == locked->kernel) {
                return &kernel;
            }
        }
    }
    return nullptr;
}

const LockedKernel* Lock::kernel_for(const Requirement& dependency) const {
    const std::string spec = to_lower(dependency.to_string());
    for (const LockedKernel& kernel : kernels) {
        if ((kernel.release.repo.same_as(dependency.repo) &&
             is_pin_for(kernel.release, dependency)) ||
            contains(kernel.redirected_from, spec)) {
            return &kernel;
        }
    }
    return nullptr;
}

std::vector<const LockedKernel*> Lock::closure_of(const LockedKernel& root) const {
    std::vector<const LockedKernel*> found{&root};
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (const Build& build : found[next]->release.builds) {
            for (const Requirement& dependency : build.needs.kernel_depends) {
                const LockedKernel* kernel = kernel_for(dependency);
                if (kernel != nullptr &&
                    std::find(found.begin(), found.end(), kernel) == found.end()) {
                    found.push_back(kernel);
                }
            }
        }
    }
    return found;
}

Strings Lock::differences_from(const ProjectFile& project) const {
    Strings differences;
    for (const ProjectDependency& dependency : project.dependencies) {
        const LockedRequest* locked = find_request(dependency.name);
        if (locked == nullptr) {
            differences.push_back(fmt::format("`{}` was added", dependency.name));
        } else if (!locked->request.same_as(dependency)) {
            differences.push_back(describe_change(locked->request, dependency));
        }
    }
    for (const LockedRequest& locked : requests) {
        if (project.find_dependency(locked.request.name) == nullptr) {
            differences.push_back(fmt::format("`{}` was removed", locked.request.name));
        }
    }
    for (const ProjectTarget& target : project.targets) {
        const ProjectTarget* locked = find_target(*this, target.name);
        if (locked == nullptr || locked->spec != target.spec) {
            differences.push_back(fmt::format("the target `{}` was {}", target.name,
                                              locked == nullptr ? "added" : "changed"));
        }
    }
    for (const ProjectTarget& target : targets) {
        if (project.find_target(target.name) == nullptr) {
            differences.push_back(fmt::format("the target `{}` was removed", target.name));
        }
    }
    return differences;
}

bool is_pin_for(const Release& release, const Requirement& requirement) {
    if (requirement.revision) {
        return release.revision == *requirement.revision;
    }
    return release.version && requirement.versions.allows(*release.version);
}

void refuse_conflict_markers(std::string_view text, std::string_view origin,
                             std::string_view hint) {
    for (const std::string_view marker : {"<<<<<<<", "=======", ">>>>>>>"}) {
        for (std::size_t at = text.find(marker); at != std::string_view::npos;
             at = text.find(marker, at + 1)) {
            if (at == 0 || text[at - 1] == '\n') {
                const auto line = std::count(text.begin(), text.begin() + at, '\n') + 1;
                throw Error(Errc::invalid_input,
                            fmt::format("{}:{}: the file has merge conflict markers", origin, line))
                    .with_hint(std::string(hint));
            }
        }
    }
}

}  // namespace khub
