#include "format/lock.hpp"

#include <algorithm>
#include <set>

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
                       before.targets != now.targets   ? "targets"
                       : before.backend != now.backend ? "backend"
                                                       : "when",
                       now.name);
}

}  // namespace

LockIndex::LockIndex(const Lock& lock) {
    std::map<std::string, const LockedKernel*> by_label;
    for (const LockedKernel& kernel : lock.kernels) {
        by_label.emplace(kernel.release.to_string(), &kernel);
        by_repo_[to_lower(kernel.release.repo.to_string())].push_back(&kernel);
        for (const std::string& spec : kernel.redirected_from) {
            by_former_spec_.emplace(spec, &kernel);
        }
    }
    for (const LockedRequest& locked : lock.requests) {
        by_name_.try_emplace(to_lower(locked.request.name), &locked, by_label[locked.kernel]);
    }
}

const LockedRequest* LockIndex::find_request(std::string_view name) const {
    const auto found = by_name_.find(to_lower(name));
    return found != by_name_.end() ? found->second.first : nullptr;
}

const LockedKernel* LockIndex::kernel_for(std::string_view name) const {
    const auto found = by_name_.find(to_lower(name));
    return found != by_name_.end() ? found->second.second : nullptr;
}

const LockedKernel* LockIndex::kernel_for(const Requirement& dependency) const {
    const auto moved = by_former_spec_.find(to_lower(dependency.to_string()));
    if (moved != by_former_spec_.end()) {
        return moved->second;
    }
    for (const LockedKernel* kernel : kernels_of(dependency.repo)) {
        if (is_pin_for(kernel->release, dependency)) {
            return kernel;
        }
    }
    return nullptr;
}

std::vector<const LockedKernel*> LockIndex::kernels_of(const RepoId& repo) const {
    const auto found = by_repo_.find(to_lower(repo.to_string()));
    return found != by_repo_.end() ? found->second : std::vector<const LockedKernel*>();
}

std::vector<const LockedKernel*> LockIndex::closure_of(const LockedKernel& root) const {
    std::vector<const LockedKernel*> found{&root};
    std::set<const LockedKernel*> seen{&root};
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (const Build& build : found[next]->release.builds) {
            for (const Requirement& dependency : build.needs.kernel_depends) {
                const LockedKernel* kernel = kernel_for(dependency);
                if (kernel != nullptr && seen.insert(kernel).second) {
                    found.push_back(kernel);
                }
            }
        }
    }
    return found;
}

Strings Lock::differences_from(const ProjectFile& project) const {
    Strings differences;
    const LockIndex index(*this);
    for (const ProjectDependency& dependency : project.dependencies) {
        const LockedRequest* locked = index.find_request(dependency.name);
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
