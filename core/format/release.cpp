#include "format/release.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/toml.hpp"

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

}  // namespace khub
