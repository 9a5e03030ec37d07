#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "format/dependency_graph.hpp"
#include "install/sources.hpp"

namespace khub {

/// One run of the installer: gets kernels and all that they depend on, then links them.
class Installation {
public:
    using DependencyLookup = std::function<const Release*(const Requirement&)>;

    Installation(Services& services, const Destination& destination, const InstallOptions& options,
                 std::string owner, DependencyLookup find_dependency = {});

    std::vector<InstalledKernel> run(const std::vector<Wanted>& roots);

private:
    struct Node {
        Wanted wanted;
        ChosenBuild chosen;
        /// The chain of kernels that asked for it; empty for a root.
        std::string needed_by;
    };

    void obtain_all();
    std::size_t node_for(const Requirement& dependency, std::size_t parent);
    void refuse_two_versions_of_a_root() const;
    void settle_in_store(const Node& node) const;
    [[nodiscard]] LinkedBuild linked_build(std::size_t index) const;
    [[nodiscard]] KernelToLink link_for(std::size_t index) const;
    void report(const Node& node, const InstalledKernel& installed) const;

    Services& services_;
    const Destination& destination_;
    const InstallOptions& options_;
    std::optional<LinkMode> mode_;
    std::string owner_;
    DependencyLookup find_dependency_;
    BuildChooser chooser_;
    std::deque<Node> nodes_;
    /// For each of a node's `kernel_depends`, the node that answers.
    DependencyGraph graph_;
};

}  // namespace khub
