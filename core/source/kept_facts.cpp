#include "source/kept_facts.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub {

namespace {

constexpr std::string_view publisher_file = "publisher-v1";
constexpr std::string_view vouched_for = "trusted\n";

/// The note is stored in the destination repository's folder, and is removed with that folder. A
/// folder for the old id would have no snapshots, which `huggingface_hub` reports as corrupt.
std::string redirect_note_name(const Requirement& asked) {
    return fmt::format("redirect-v1-{}.json", percent_encode(to_lower(asked.repo.to_string())));
}

/// A note maps each requirement to the hub that was asked and the revision that was reached.
Value read_redirect_note(const Store& store, const RepoId& repo, const std::string& name) {
    try {
        const auto text = store.read_side_file(repo, name);
        const Value note = text ? parse_json(*text, name) : Value();
        return note.is_object() ? note : Value::object();
    } catch (const Error&) {
        return Value::object();
    }
}

bool may_take_back(const Store& store, const RepoId& repo, const std::string& endpoint) {
    const std::vector<Receipt> receipts = store.receipts(repo);
    return !endpoint.empty() &&
           (receipts.empty() || std::ranges::count(receipts, endpoint, &Receipt::hub) > 0);
}

}  // namespace

void keep_advisories(const Store& store, const RepoId& repo, Advisories advisories,
                     const std::string& endpoint) {
    for (const Yank& known : cached_advisories(store, repo).yanks) {
        if (std::ranges::count(advisories.yanks, known) == 0 &&
            !may_take_back(store, repo, endpoint)) {
            advisories.yanks.push_back(known);
        }
    }
    if (!advisories.yanks.empty() || store.read_side_file(repo, advisories_file)) {
        store.write_side_file(repo, advisories_file, advisories.to_text());
    }
}

Advisories cached_advisories(const Store& store, const RepoId& repo) {
    const auto text = store.read_side_file(repo, advisories_file);
    try {
        return text ? Advisories::parse(*text, fmt::format("the cached {} of `{}`", advisories_file,
                                                           repo.to_string()))
                    : Advisories();
    } catch (const Error& error) {
        store.reporter().warning(fmt::format("yanks are not known: {}", error.message()));
        return {};
    }
}

void warn_of_known_yank(const Store& store, const Release& release, const Build& build) {
    const Advisories advisories = cached_advisories(store, release.repo);
    if (const Yank* yank = advisories.find(release.commit, build)) {
        store.reporter().warning(fmt::format("`{}` ({}) is {}", release.to_string(), build.variant,
                                             yank->describe(release.repo)));
    }
}

void keep_publisher_mark(const Store& store, const RepoId& repo, bool is_vouched_for) {
    if (!is_vouched_for || store.read_side_file(repo, publisher_file)) {
        store.write_side_file(repo, publisher_file, is_vouched_for ? vouched_for : "unknown\n");
    }
}

bool cached_publisher_mark(const Store& store, const RepoId& repo) {
    const auto mark = store.read_side_file(repo, publisher_file);
    return !mark || *mark == vouched_for;
}

void keep_redirect(const Store& store, const std::string& endpoint, const Requirement& asked,
                   const Release& reached) {
    const std::string name = redirect_note_name(asked);
    const std::string key = asked.to_string();
    for (const RepoId& repo : store.repos()) {
        if (Value stale = read_redirect_note(store, repo, name);
            !repo.same_as(reached.repo) && stale.find(key) != nullptr) {
            store.write_side_file(repo, name, to_json(stale.set(key, Value())));
        }
    }
    Value note = read_redirect_note(store, reached.repo, name);
    note.set(key, Value::object({{"hub", endpoint}, {"revision", reached.revision}}));
    store.write_side_file(reached.repo, name, to_json(note));
}

std::optional<Redirect> cached_redirect(const Store& store,
                                        const std::optional<std::string>& endpoint,
                                        const Requirement& asked) {
    for (const RepoId& repo : store.repos()) {
        const Value note = read_redirect_note(store, repo, redirect_note_name(asked));
        const Value* led = note.find(asked.to_string());
        if (led != nullptr && led->is_object() &&
            (!endpoint || endpoint == led->optional_string("hub"))) {
            return Redirect{repo, led->at("revision").as_string()};
        }
    }
    return std::nullopt;
}

}  // namespace khub
