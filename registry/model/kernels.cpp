#include "model/kernels.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_summary_bytes = 200;
constexpr std::size_t max_operations = 1000;
constexpr std::size_t reading_threads = 8;

std::string shortened(std::string text) {
    if (text.size() > max_summary_bytes) {
        const auto space = text.rfind(' ', max_summary_bytes);
        text = text.substr(0, space == std::string::npos ? 0 : space) + "…";
    }
    return text;
}

BuildFacts read_facts(std::string_view text) {
    BuildFacts facts{.is_malformed = true};
    try {
        const auto metadata = Metadata::parse(text, metadata_file);
        facts.needs = metadata.needs;
        facts.license = metadata.license.value_or("");
        facts.is_malformed = false;
        if (const auto* ours = metadata.document.find("khub")) {
            for (const auto& operation : ours->members_or_empty("operations")) {
                if (facts.operations.size() < max_operations) {
                    facts.operations.emplace_back(operation.key(), operation.as_string());
                }
            }
        }
    } catch (const Error& error) {
        facts.problem = error.message();
    }
    return facts;
}

}  // namespace

std::vector<int> versions_of(const Repo& repo) {
    std::vector<int> versions;
    for (const auto& [ref, commit] : repo.refs) {
        if (ref.starts_with(branch_prefix)) {
            if (const auto version = version_of_branch(ref.substr(branch_prefix.size()))) {
                versions.push_back(*version);
            }
        }
    }
    std::sort(versions.rbegin(), versions.rend());
    return versions;
}

Strings release_branches(const Repo& repo) {
    Strings branches;
    for (const int version : versions_of(repo)) {
        branches.push_back(branch_of_version(version));
    }
    return branches.empty() ? Strings{"main"} : branches;
}

Card Card::parse(std::string_view readme) {
    auto lines = split_lines(readme);
    if (!lines.empty() && trim(lines.front()) == "---") {
        const auto end = std::find_if(lines.begin() + 1, lines.end(),
                                      [](const std::string& line) { return trim(line) == "---"; });
        if (end != lines.end()) {
            lines.erase(lines.begin(), end + 1);
        }
    }
    Strings paragraph;
    bool in_code = false;
    for (const auto& line : lines) {
        const auto text = trim(line);
        in_code = in_code != text.starts_with("```");
        if (!in_code && !text.empty() && !contains("#<>![|=-`", text.substr(0, 1))) {
            paragraph.emplace_back(text);
        } else if (!paragraph.empty()) {
            break;
        }
    }
    return {join(lines, "\n"), printable(shortened(join(paragraph, " ")))};
}

std::vector<PublishedBuild> KernelReader::builds(const Tree& tree, const Read& read) {
    std::vector<PublishedBuild> builds;
    for (const auto& entry : tree.below("build")) {
        if (const auto parts = split(entry.path, '/');
            entry.is_folder && parts.size() == 2 && builds.size() < max_described_builds) {
            builds.push_back({parts[1]});
        }
    }
    parallel_for(builds.size(), reading_threads, [&](std::size_t index) {
        auto& build = builds[index];
        const auto folder = "build/" + build.variant;
        for (const auto& entry : tree.below(folder)) {
            build.size += entry.size;
        }
        if (const auto* metadata = tree.find_file(folder + '/' + std::string(metadata_file))) {
            build.facts = facts_of(*metadata, read);
        }
    });
    return builds;
}

BuildFacts KernelReader::facts_of(const RepoFile& metadata, const Read& read) {
    if (const auto known = cache_.find(metadata.content_id())) {
        return *known;
    }
    const auto text = read(metadata, max_metadata_bytes);
    if (!text) {
        return {.problem = "its `metadata.json` cannot be read"};
    }
    return *cache_.add(metadata.content_id(), read_facts(*text), text->size());
}

}  // namespace khub::registry
