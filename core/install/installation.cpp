#include "install/installation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "format/limits.hpp"
#include "install/python_depends.hpp"
#include "install/releases/kernel_census.hpp"
#include "store/installed.hpp"

namespace khub {
namespace {

constexpr std::size_t most_at_once = 16;

bool answers(const Release& release, const Requirement& requirement) {
    return release.repo.same_as(requirement.repo) &&
           satisfies({release.repo, release.version, release.revision, release.commit},
                     requirement);
}

}  // namespace

Installation::Installation(Services& services, const Destination& destination,
                           const InstallOptions& options, std::string owner,
                           DependencyLookup find_dependency)
    : services_(services),
      destination_(destination),
      options_(options),
      owner_(std::move(owner)),
      find_dependency_(std::move(find_dependency)),
      chooser_(services, destination, options) {
    if (const auto mode = options.link_mode_asked_for()) {
        mode_ = parse_link_mode(*mode);
    }
}

std::vector<InstalledKernel> Installation::run(const std::vector<Wanted>& roots) {
    for (const Wanted& root : roots) {
        nodes_.push_back({root});
    }
    obtain_all();
    refuse_two_versions_of_a_root();
    const bool any_fetched = std::any_of(nodes_.begin(), nodes_.end(),
                                         [](const Node& node) { return node.chosen.fetched; });
    parallel_for(nodes_.size(), any_fetched ? most_at_once : 1,
                 [this](std::size_t index) { settle_in_store(nodes_[index]); });

    std::vector<KernelToLink> kernels;
    std::vector<const Node*> sources;
    std::vector<InstalledKernel> installed;
    Strings python_depends;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
        const LinkedBuild build = linked_build(index);
        if (std::any_of(kernels.begin(), kernels.end(), [&build](const KernelToLink& one) {
                return is_same_build(one.link.build, build);
            })) {
            continue;
        }
        kernels.push_back(link_for(index));
        sources.push_back(&nodes_[index]);
        for (const std::string& name : nodes_[index].chosen.build.needs.python_depends) {
            add_unique(python_depends, name);
        }
    }
    if (const PythonEnvironment* python = chooser_.linked_python()) {
        const auto catalog = [this]() -> const Catalog& { return services_.catalog(); };
        installed = link_kernels(*python, kernels, {owner_, mode_, catalog}, services_.reporter());
    }
    for (std::size_t index = 0; index < kernels.size(); ++index) {
        if (index == installed.size()) {
            installed.push_back({kernels[index].link});
        }
        installed[index].changed |= sources[index]->chosen.fetched;
        report(*sources[index], installed[index]);
    }
    if (!chooser_.no_link_reason().empty() && !options_.no_link &&
        (any_fetched || owner_ == plain_install)) {
        const bool is_one_of_several = services_.settings().options().targets.size() > 1;
        services_.reporter().note(
            fmt::format("Linked nothing{}: {}",
                        is_one_of_several ? " for " + destination_.machine.to_string() : "",
                        chooser_.no_link_reason()));
    }
    if (destination_.python != nullptr) {
        provide_python_packages(services_, *destination_.python, python_depends,
                                options_.with_deps);
    }
    return installed;
}

void Installation::obtain_all() {
    KernelCensus census;
    graph_.resize(nodes_.size());
    for (std::size_t done = 0; done < nodes_.size();) {
        const std::size_t end = nodes_.size();
        parallel_for(end - done, most_at_once, [this, done, &census](std::size_t offset) {
            Node& node = nodes_[done + offset];
            try {
                node.chosen = obtain(services_, chooser_, destination_.machine, node.wanted);
            } catch (const Error& error) {
                throw node.needed_by.empty() ? error
                                             : error.with_note("needed by " + node.needed_by);
            }
            // A lock was counted when it was read.
            if (node.wanted.pinned == nullptr) {
                census.add_taken(node.chosen.release);
                census.add_names(node.chosen.release, node.chosen.build);
            }
        });
        for (std::size_t index = done; index < end; ++index) {
            for (const Requirement& dependency : nodes_[index].chosen.build.needs.kernel_depends) {
                graph_[index].push_back(node_for(dependency, index));
            }
        }
        graph_.resize(nodes_.size());
        if (has_too_many_dependencies(graph_)) {
            throw too_many_dependencies_error();
        }
        done = end;
    }
}

std::size_t Installation::node_for(const Requirement& dependency, std::size_t parent) {
    const Node& asker = nodes_[parent];
    const Release* pinned = find_dependency_ ? find_dependency_(dependency) : nullptr;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
        const Node& node = nodes_[index];
        const bool same = pinned != nullptr ? node.wanted.pinned == pinned
                                            : node.wanted.requirement == dependency ||
                                                  answers(node.chosen.release, dependency);
        if (same && node.wanted.hub_name == asker.wanted.hub_name) {
            return index;
        }
    }
    if (nodes_.size() >= max_locked_kernels) {
        throw too_many_kernels_error(asker.chosen.release);
    }
    const std::string asker_name = fmt::format("`{}`", asker.chosen.release.to_string());
    nodes_.push_back(
        {.wanted = {.requirement = pinned != nullptr ? std::nullopt : std::optional(dependency),
                    .pinned = pinned,
                    .hub_name = asker.wanted.hub_name,
                    .direct = false,
                    .may_keep = asker.wanted.may_keep,
                    .cache_satisfies = !asker.chosen.fetched,
                    .use = asker.wanted.use},
         .needed_by = asker.needed_by.empty()
                          ? asker_name
                          : fmt::format("{}, for {}", asker_name, asker.needed_by)});
    return nodes_.size() - 1;
}

void Installation::refuse_two_versions_of_a_root() const {
    if (chooser_.linked_python() == nullptr || owner_ != plain_install) {
        return;
    }
    std::map<RepoId, const Release*> seen;
    for (const Node& node : nodes_) {
        const Release& release = node.chosen.release;
        const Release* other =
            node.wanted.direct ? seen.emplace(release.repo, &release).first->second : &release;
        if (other->commit != release.commit) {
            throw Error(Errc::usage,
                        fmt::format("`{}` and `{}` cannot both be imported by one name",
                                    other->to_string(), release.to_string()))
                .with_hint("install one of them, or both with `--no-link`");
        }
    }
}

void Installation::settle_in_store(const Node& node) const {
    const Release& release = node.chosen.release;
    const Store& store = services_.store(node.wanted.hub_name);
    if (has_ref(release) && is_folder(node.chosen.folder) &&
        !store.set_ref(release.repo, release.revision, release.commit)) {
        services_.reporter().detail(
            fmt::format("the cache is read-only, so `refs/{}` of `{}` stays", release.revision,
                        release.repo.to_string()));
    }
}

LinkedBuild Installation::linked_build(std::size_t index) const {
    const ChosenBuild& chosen = nodes_[index].chosen;
    const Release& release = chosen.release;
    LinkedBuild build{
        release.repo,         release.version, release.revision,          release.commit,
        chosen.build.variant, chosen.folder,   chosen.examination.preload};
    for (std::size_t at = 0; at < graph_[index].size(); ++at) {
        build.depends.push_back({chosen.build.needs.kernel_depends[at].repo.to_string(),
                                 nodes_[graph_[index][at]].chosen.folder});
    }
    return build;
}

KernelToLink Installation::link_for(std::size_t index) const {
    const Node& node = nodes_[index];
    const ChosenBuild& chosen = node.chosen;
    Link link{.build = linked_build(index),
              .judgement = chosen.candidate.judgement,
              .direct = node.wanted.direct,
              .owners = {owner_},
              .names = node.wanted.names,
              .fingerprint = chosen.fingerprint,
              .stamps = chosen.examination.stamps,
              .details = chosen.link_is_current ? chosen.link->details : chosen.link_details()};
    if (node.wanted.folder) {
        link.install_arguments = {fs::absolute(*node.wanted.folder).lexically_normal()};
    } else if (const auto& hub = services_.flags().hub) {
        link.install_arguments = {chosen.release.to_string(), "--hub", *hub};
    }
    for (const std::size_t reached : reachable_from(graph_, index)) {
        if (reached != index) {
            link.dependencies.push_back(linked_build(reached));
        }
    }
    const Store& store = services_.store(node.wanted.hub_name);
    return {std::move(link), chosen.link, node.wanted.alias,
            node.wanted.use ? *node.wanted.use : direct_use(store, chosen.release)};
}

void Installation::report(const Node& node, const InstalledKernel& installed) const {
    const ChosenBuild& chosen = node.chosen;
    const Release& release = chosen.release;
    const Machine& machine = destination_.machine;
    Reporter& reporter = services_.reporter();
    if (!chosen.candidate.unfit_devices.empty()) {
        reporter.warning(fmt::format("`{}` does not run on every device:\n  {}",
                                     release.to_string(),
                                     join(chosen.candidate.unfit_devices, "\n  ")));
    }
    if (!installed.changed) {
        return;
    }
    if (destination_.python != nullptr) {
        check_kernels_package(reporter, *destination_.python, release.to_string(), chosen.folder);
    }
    if (chosen.candidate.verdict() == Verdict::unproven) {
        Strings reasons = chosen.candidate.judgement.texts(Verdict::unproven);
        if (!machine.no_device_reason.empty()) {
            reasons.push_back(machine.no_device_reason);
        }
        reporter.warning(fmt::format("`{}` is unproven here:\n  {}", release.to_string(),
                                     join(reasons, "\n  ")));
    }
    if (!chosen.candidate.assumptions.empty()) {
        reporter.note(fmt::format("Assumed for `{}`: {}", release.to_string(),
                                  join(chosen.candidate.assumptions, "; ")));
    }
    const auto theirs = choose_by_name(
        services_.store(node.wanted.hub_name).variants_present(release.repo, release.commit),
        machine);
    if (theirs && *theirs != chosen.build.variant) {
        reporter.warning(
            fmt::format("offline, the `kernels` package would load {} of `{}`, which is also in "
                        "the cache, and not {}; a link or `khub run` loads the right one",
                        *theirs, release.to_string(), chosen.build.variant));
    }
}

}  // namespace khub
