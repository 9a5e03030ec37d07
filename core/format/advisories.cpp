#include "format/advisories.hpp"

#include "base/json.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

constexpr std::int64_t advisories_format = 1;

// Unknown members are ignored, so that they can be added without a new format.
Yank read_yank(const Value& entry) {
    const Value* use = entry.find("use");
    return {
        .commit = read_commit(entry.at("commit")),
        .variant = entry.at("variant").as_string(),
        .files_hash = entry.optional_string("files").value_or(""),
        .reason = entry.at("reason").as_string(),
        .use = use != nullptr ? std::optional(read_commit(*use)) : std::nullopt,
    };
}

Value write_yank(const Yank& yank) {
    Value entry = Value::object({{"commit", yank.commit}, {"variant", yank.variant}});
    if (!yank.files_hash.empty()) {
        entry.set("files", yank.files_hash);
    }
    entry.set("reason", yank.reason);
    if (yank.use) {
        entry.set("use", *yank.use);
    }
    return entry;
}

}  // namespace

std::string Yank::describe(const RepoId& repo) const {
    if (!use) {
        return fmt::format("yanked: {}", reason);
    }
    return fmt::format("yanked: {}; the last good build is `{}@rev:{}`", reason, repo.to_string(),
                       *use);
}

Advisories Advisories::parse(std::string_view text, std::string_view origin) {
    if (text.size() > max_advisories_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("{} is larger than {}", origin, format_size(max_advisories_bytes)));
    }
    const Value document = parse_json(text, origin);
    if (const auto format = document.at("format").as_integer(); format != advisories_format) {
        throw Error(Errc::invalid_input,
                    fmt::format("{} has format {}, and this khub reads format {}", origin, format,
                                advisories_format))
            .with_hint("it was written by a newer khub: upgrade");
    }
    Advisories advisories;
    for (const Value& entry : document.items_or_empty("yanks")) {
        advisories.yanks.push_back(read_yank(entry));
    }
    return advisories;
}

std::string Advisories::to_text() const {
    Value entries = Value::array();
    for (const Yank& yank : yanks) {
        entries.push_back(write_yank(yank));
    }
    return to_pretty_json(Value::object({{"format", advisories_format}, {"yanks", entries}})) +
           "\n";
}

const Yank* Advisories::find(std::string_view commit, const Build& build) const {
    for (const Yank& yank : yanks) {
        const bool same_files = !yank.files_hash.empty() && yank.files_hash == build.files_hash;
        if (yank.variant == build.variant && (yank.commit == commit || same_files)) {
            return &yank;
        }
    }
    return nullptr;
}

}  // namespace khub
