#include "format/dependency_graph.hpp"

#include <fmt/format.h>

#include "format/limits.hpp"

namespace khub {

std::vector<std::size_t> reachable_from(const DependencyGraph& graph, std::size_t start) {
    std::vector<std::size_t> reached{start};
    std::vector<bool> is_reached(graph.size());
    is_reached[start] = true;
    for (std::size_t at = 0; at < reached.size(); ++at) {
        for (const std::size_t next : graph[reached[at]]) {
            if (!is_reached[next]) {
                is_reached[next] = true;
                reached.push_back(next);
            }
        }
    }
    return reached;
}

bool has_too_many_dependencies(const DependencyGraph& graph) {
    std::size_t count = 0;
    for (std::size_t start = 0; start < graph.size() && count <= max_dependencies; ++start) {
        for (const std::size_t kernel : reachable_from(graph, start)) {
            count += graph[kernel].size();
        }
    }
    return count > max_dependencies;
}

Error too_many_dependencies_error() {
    return Error(Errc::failure,
                 fmt::format("the kernels have more than {} dependencies", max_dependencies))
        .with_note("a dependency counts once for each kernel that leads to it");
}

}  // namespace khub
