#include "format/fields.hpp"

#include <limits>

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "format/spec.hpp"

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

const std::string& read_hex(const Value& value, std::size_t digits, std::string_view prefix) {
    const std::string& text = value.as_string();
    if (!text.starts_with(prefix) || !is_hex(text.substr(prefix.size()), digits)) {
        throw value.error(
            fmt::format("`{}` must be {}{} lower-case hex digits, not `{:.80}`", value.key(),
                        prefix.empty() ? "" : fmt::format("`{}` and ", prefix), digits, text));
    }
    return text;
}

const std::string& read_commit(const Value& value) {
    if (!is_commit_id(value.as_string())) {
        throw value.error(
            fmt::format("`{:.80}` is not a commit id of 40 or 64 hex digits", value.as_string()));
    }
    return value.as_string();
}

const std::string& read_blob_id(const Value& value) {
    if (!is_git_id(value.as_string())) {
        throw value.error(
            fmt::format("`{:.80}` is not a blob id of 40 or 64 hex digits", value.as_string()));
    }
    return value.as_string();
}

const std::string& read_files_hash(const Value& value) {
    return read_hex(value, 64, "sha256-");
}

int read_major(const Value& value) {
    if (value.as_size() > std::numeric_limits<int>::max()) {
        throw value.error(fmt::format("version {} is too large", value.as_size()));
    }
    return static_cast<int>(value.as_size());
}

Error newer_format_error(Errc code, std::string_view origin, std::int64_t found, int known) {
    return Error(code, fmt::format("`{}` was written by a newer khub", origin))
        .with_note(fmt::format("its format is {}, and this khub reads up to {}", found, known))
        .with_hint("upgrade khub");
}

void require_first_format(const Value& table, std::string_view what) {
    if (const auto format = table.optional_integer("format").value_or(1); format > 1) {
        throw table.at("format")
            .error(fmt::format("{} is for a newer khub", what))
            .with_note(fmt::format("its format is {}, and this khub reads 1", format))
            .with_hint("upgrade khub");
    }
}

}  // namespace khub
