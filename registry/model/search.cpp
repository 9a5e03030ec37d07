#include "model/search.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/parallel.hpp"
#include "common/log.hpp"
#include "common/refusal.hpp"
#include "format/variant.hpp"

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

namespace {

constexpr std::size_t max_words = 16;
constexpr std::size_t max_indexed_versions = 8;
constexpr std::size_t max_facets = 2000;
constexpr std::size_t max_facet_bytes = 128;

std::string placeholder(Row& parameters, Cell value) {
    parameters.push_back(std::move(value));
    return '$' + std::to_string(parameters.size());
}

/// Returns `('', $1, $2)`. The leading `''` keeps the list valid SQL when there are no values.
std::string placeholders(Row& parameters, const Strings& values) {
    std::string list = "(''";
    for (const auto& value : values) {
        list += ", " + placeholder(parameters, value);
    }
    return list + ')';
}

std::string contains_text(std::string_view column, Row& parameters, std::string_view text) {
    auto pattern = to_lower(text);
    for (const std::string special : {"!", "%", "_"}) {
        pattern = replace_all(pattern, special, '!' + special);
    }
    return fmt::format("{} LIKE {} ESCAPE '!'", column,
                       placeholder(parameters, '%' + pattern + '%'));
}

// EXISTS would cost a lookup for every repository, which is several times slower.
std::string has_facet(std::string_view kind, std::string_view condition) {
    return fmt::format("id IN (SELECT repo_id FROM facets WHERE kind = '{}' AND {})", kind,
                       condition);
}

std::string conditions_of(const SearchQuery& query, Row& parameters) {
    if (query.words.size() > max_words) {
        throw Refusal(400, fmt::format("a search may have up to {} words", max_words));
    }
    Strings all{"type = " + placeholder(parameters, query.type)};
    all.push_back(query.visibility.condition(parameters));
    for (const auto& word : query.words) {
        all.push_back(contains_text(query.in_text ? "keywords" : "repo_key", parameters, word));
    }
    if (!query.owner.empty()) {
        all.push_back("owner_key = " + placeholder(parameters, to_lower(query.owner)));
    }
    if (!query.backend.empty()) {
        all.push_back(has_facet(
            "backend", "value IN " + placeholders(parameters, {to_lower(query.backend), "*"})));
    }
    if (query.device_codes) {
        all.push_back(
            has_facet("code", "value IN " + placeholders(parameters, *query.device_codes)));
    }
    if (!query.operation.empty()) {
        const auto listed = placeholders(parameters, query.also_offering);
        all.push_back(fmt::format(
            "(repo_key IN {} OR {})", listed,
            has_facet("operation", contains_text("value", parameters, query.operation))));
    }
    return join(all, " AND ");
}

}  // namespace

std::string Visibility::condition(Row& parameters) const {
    if (!namespaces) {
        return "1 = 1";
    }
    return fmt::format("({} OR owner_key IN {})", public_repos ? "private = 0" : "1 = 0",
                       placeholders(parameters, *namespaces));
}

struct SearchIndex::Entry {
    std::string summary;
    /// Pairs of a kind and a value.
    std::set<std::pair<std::string, std::string>> facets;

    void add(const std::string& kind, std::string_view value) {
        if (facets.size() < max_facets && value.size() <= max_facet_bytes) {
            // The case of a device code matters: `9.0+PTX`.
            facets.emplace(kind, printable(kind == "code" ? std::string(value) : to_lower(value)));
        }
    }

    void add(const PublishedBuild& build) {
        const auto name = VariantName::parse(build.variant);
        if (!name) {
            return;
        }
        const auto backend = name->backend.empty() ? "*" : name->backend;
        add("backend", backend);
        const auto& archs = build.facts.needs.archs;
        for (const auto& arch : archs && !archs->empty() ? *archs : Strings{""}) {
            add("code", backend + ':' + arch);
        }
        for (const auto& [operation, schema] : build.facts.operations) {
            add("operation", operation);
        }
    }
};

SearchIndex::Entry SearchIndex::describe(const Repo& repo) {
    const KernelReader::Read read = [&](const RepoFile& file, std::size_t limit) {
        return read_content(storage_, repo.id, file, limit);
    };
    Entry entry;
    if (const auto main = history_.find(storage_.database(), repo, "main")) {
        if (const auto* readme = main->tree.find_file("README.md")) {
            entry.summary = Card::parse(read(*readme, max_card_bytes).value_or("")).summary;
        }
    }
    auto branches = release_branches(repo);
    branches.resize(std::min(branches.size(), max_indexed_versions));
    for (const auto& branch : branches) {
        if (const auto snapshot = history_.find(storage_.database(), repo, branch)) {
            for (const auto& build : kernels_.builds(snapshot->tree, read)) {
                entry.add(build);
            }
        }
    }
    return entry;
}

void SearchIndex::save(const Repo& repo, const Entry& entry) {
    Strings keywords{repo.name.key(), to_lower(entry.summary)};
    Strings backends;
    for (const auto& [kind, value] : entry.facets) {
        if (kind == "operation") {
            keywords.push_back(value);
        } else if (kind == "backend") {
            backends.push_back(value);
        }
    }
    storage_.database().write([&](Sql& sql) {
        const auto unchanged = sql.query(
            "UPDATE repos SET indexed = 1, summary = $1, keywords = $2, backends = $3 "
            "WHERE id = $4 AND generation = $5 RETURNING id",
            {entry.summary, join(keywords, " "), join(backends, " "), repo.id, repo.generation});
        if (unchanged.empty()) {
            return;
        }
        sql.query("DELETE FROM facets WHERE repo_id = $1", {repo.id});
        for (const auto& [kind, value] : entry.facets) {
            sql.query("INSERT INTO facets VALUES ($1, $2, $3)", {repo.id, kind, value});
        }
    });
}

void SearchIndex::catch_up() {
    const std::lock_guard lock(indexing_);
    auto& database = storage_.database();
    for (const auto& row : database.query("SELECT id FROM repos WHERE indexed = 0")) {
        try {
            const auto repo = load_repo(database, row[0].text);
            Entry entry;
            try {
                entry = describe(repo);
            } catch (const Error& error) {
                if (error.code() == Errc::network) {
                    throw;
                }
                // Retrying would not fix damage, so index the repository by its name alone.
                log_line(fmt::format("error: cannot index `{}`: {}", repo.name.to_string(),
                                     error.message()));
            }
            save(repo, entry);
        } catch (const Refusal&) {
            continue;  // The repository has been deleted.
        } catch (const Error& error) {
            // If the disk is full or S3 is down, searches carry on with the index as it is.
            log_line(fmt::format("error: cannot update the search index: {}", error.message()));
            return;
        }
    }
}

std::vector<SearchHit> SearchIndex::search(const SearchQuery& query) {
    catch_up();
    Row parameters;
    const auto conditions = conditions_of(query, parameters);
    const std::string direction = query.descending ? " DESC" : "";
    auto order = "repo_key" + direction;
    if (query.order != SearchQuery::Order::name) {
        order = (query.order == SearchQuery::Order::created ? "created_at" : "modified_at") +
                direction + ", repo_key";
    }
    const auto count = placeholder(parameters, query.count);
    const auto statement = fmt::format(
        "SELECT name, private, upstream_info, created_at, modified_at, summary, backends, "
        "(SELECT commit_id FROM refs WHERE repo_id = id AND ref = 'refs/heads/main') "
        "FROM repos WHERE {} ORDER BY {} LIMIT {} OFFSET {}",
        conditions, order, count, placeholder(parameters, query.skip));
    std::vector<SearchHit> hits;
    for (const auto& row : storage_.database().query(statement, parameters)) {
        hits.push_back(
            {{query.type, RepoId::parse(row[0].text)},
             row[1].flag(),
             row[2].text.empty() ? Value() : parse_json(row[2].text, "upstream's answer"),
             row[3].integer(),
             row[4].integer(),
             row[5].text,
             row[6].text.empty() ? Strings() : split(row[6].text, ' '),
             row[7].text});
    }
    return hits;
}

Strings SearchIndex::device_codes() {
    catch_up();
    // Skips through the index from each value to the next, because DISTINCT would read every row.
    const auto rows = storage_.database().query(
        "WITH RECURSIVE codes (code) AS ("
        " SELECT MIN(value) FROM facets WHERE kind = 'code' UNION ALL"
        " SELECT (SELECT MIN(value) FROM facets WHERE kind = 'code' AND value > code)"
        " FROM codes WHERE code IS NOT NULL) "
        "SELECT code FROM codes WHERE code IS NOT NULL LIMIT 10000");
    Strings codes;
    for (const auto& row : rows) {
        codes.push_back(row[0].text);
    }
    return codes;
}

void mark_for_indexing(Sql& sql, const std::string& repo_id) {
    sql.query("UPDATE repos SET indexed = 0, generation = generation + 1 WHERE id = $1", {repo_id});
}

}  // namespace khub::registry
