#include "trust/digest.hpp"

#include <algorithm>
#include <thread>

#include "base/encoding.hpp"
#include "base/parallel.hpp"

namespace khub {
namespace {

constexpr std::size_t max_violations_shown = 10;

std::string hash_in_base64(const fs::path& file, HashKind algorithm) {
    return to_base64(Hasher(algorithm).update_from_file(file).finish());
}

Strings differences(const Digest& stated, const Digest& actual) {
    Strings violations;
    for (const auto& [path, hash] : stated.files) {
        const auto found = actual.files.find(path);
        if (found == actual.files.end()) {
            violations.push_back(fmt::format("`{}` is in the digest, but missing", path));
        } else if (found->second != hash) {
            violations.push_back(fmt::format("`{}` hashes to {}, but the digest says {}", path,
                                             found->second, hash));
        }
    }
    for (const auto& [path, hash] : actual.files) {
        if (!stated.files.contains(path)) {
            violations.push_back(fmt::format("`{}` is not in the digest", path));
        }
    }
    return violations;
}

}  // namespace

Digest compute_digest(const fs::path& folder, HashKind algorithm) {
    Strings paths = list_files(folder);
    std::erase_if(paths, [](const std::string& path) { return !is_covered_by_digest(path); });
    Strings hashes(paths.size());
    parallel_for(paths.size(), std::max(1U, std::thread::hardware_concurrency()),
                 [&](std::size_t i) { hashes[i] = hash_in_base64(folder / paths[i], algorithm); });

    Digest digest{.algorithm = algorithm, .files = {}};
    for (std::size_t i = 0; i < paths.size(); ++i) {
        digest.files.emplace(std::move(paths[i]), std::move(hashes[i]));
    }
    return digest;
}

Strings digest_violations(const Digest& digest, const FileHashes& hashes,
                          const std::function<fs::path(const std::string&)>& locate) {
    Digest actual{.algorithm = digest.algorithm, .files = {}};
    for (const auto& [path, sha256] : hashes) {
        if (is_covered_by_digest(path)) {
            actual.files[path] = digest.algorithm == HashKind::sha256
                                     ? to_base64(from_hex(sha256).value_or(""))
                                     : hash_in_base64(locate(path), digest.algorithm);
        }
    }
    return differences(digest, actual);
}

Strings digest_violations(const Digest& digest, const fs::path& folder) {
    return differences(digest, compute_digest(folder, digest.algorithm));
}

void require_no_violations(const Strings& violations, std::string_view build) {
    if (violations.empty()) {
        return;
    }
    Strings notes = violations;
    if (notes.size() > max_violations_shown) {
        notes.resize(max_violations_shown);
        notes.push_back(fmt::format("and {} more", violations.size() - max_violations_shown));
    }
    throw Error(Errc::integrity,
                fmt::format("the files of {} differ from the digest in its metadata", build))
        .with_notes(notes);
}

}  // namespace khub
