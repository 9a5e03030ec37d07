#include "format/release.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/toml.hpp"
#include "format/fields.hpp"

namespace khub {

std::string files_hash(std::vector<RepoFile> files) {
    std::sort(files.begin(), files.end(),
              [](const RepoFile& a, const RepoFile& b) { return a.path < b.path; });
    Hasher hasher(HashKind::sha256);
    for (const RepoFile& file : files) {
        hasher.update(file.path).update(from_hex(file.content_id()).value());
    }
    return "sha256-" + hasher.finish_hex();
}

std::string lfs_pointer(std::string_view sha256, std::uint64_t size) {
    return fmt::format("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
                       sha256, size);
}

std::string Release::to_string() const {
    return as_requirement().to_string();
}

Requirement Release::as_requirement() const {
    return version ? Requirement{.repo = repo, .versions = VersionRange::exactly(*version)}
                   : Requirement{.repo = repo, .revision = revision};
}

const Build* Release::find_build(std::string_view variant) const {
    const auto found = std::ranges::find_if(
        builds, [variant](const Build& build) { return build.variant == variant; });
    return found != builds.end() ? &*found : nullptr;
}

Redirect Redirect::parse(std::string_view text, std::string_view origin) {
    const Value status = parse_toml(text, origin);
    if (const Value& kind = status.at("kind"); kind.as_string() != "redirect") {
        throw kind.error(fmt::format("unknown kind of status `{}`", kind.as_string()))
            .with_hint("a newer khub may know it");
    }
    const std::string destination = status.at("destination").as_string();
    const auto revision = status.optional_string("revision");
    try {
        if (revision) {
            require_valid_revision(*revision);
        }
        return {RepoId::parse(destination), revision};
    } catch (const Error& error) {
        throw error.with_context(origin);
    }
}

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
