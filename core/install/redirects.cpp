#include "install/redirects.hpp"

#include <fmt/format.h>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

/// The note lies in the destination's folder and goes with it. Python would call a folder for the
/// former id, which has no snapshots, corrupt.
std::string note_name(const Requirement& asked) {
    return fmt::format("redirect-v1-{}.json", percent_encode(to_lower(asked.repo.to_string())));
}

/// Its members are requirements, each with the hub that was asked and the revision reached.
Value read_note(const Store& store, const RepoId& repo, const std::string& name) {
    try {
        const auto text = store.read_side_file(repo, name);
        const Value note = text ? parse_json(*text, name) : Value();
        return note.is_object() ? note : Value::object();
    } catch (const Error&) {
        return Value::object();
    }
}

}  // namespace

void remember_redirect(const Store& store, const std::string& endpoint, const Requirement& asked,
                       const Release& reached) {
    const std::string name = note_name(asked);
    const std::string key = asked.to_string();
    for (const RepoId& repo : store.repos()) {
        if (Value stale = read_note(store, repo, name);
            !repo.same_as(reached.repo) && stale.find(key) != nullptr) {
            store.write_side_file(repo, name, to_json(stale.set(key, Value())));
        }
    }
    Value note = read_note(store, reached.repo, name);
    note.set(key, Value::object({{"hub", endpoint}, {"revision", reached.revision}}));
    store.write_side_file(reached.repo, name, to_json(note));
}

std::optional<Requirement> recall_redirect(const Store& store,
                                           const std::optional<std::string>& endpoint,
                                           const Requirement& asked) {
    for (const RepoId& repo : store.repos()) {
        const Value note = read_note(store, repo, note_name(asked));
        const Value* led = note.find(asked.to_string());
        if (led != nullptr && led->is_object() &&
            (!endpoint || endpoint == led->optional_string("hub"))) {
            return Requirement{.repo = repo, .revision = led->at("revision").as_string()};
        }
    }
    return std::nullopt;
}

}  // namespace khub
