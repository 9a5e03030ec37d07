#include "format/release.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "base/hash.hpp"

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
    const auto found = std::find_if(builds.begin(), builds.end(), [variant](const Build& build) {
        return build.variant == variant;
    });
    return found != builds.end() ? &*found : nullptr;
}

}  // namespace khub
