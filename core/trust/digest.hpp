#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "format/metadata.hpp"

namespace khub {

/// From a path within a build to the SHA-256 of its content, in hex.
using FileHashes = std::map<std::string, std::string>;

/// Hashes every file below `folder` that a digest covers.
Digest compute_digest(const fs::path& folder, HashKind algorithm = HashKind::sha256);

/// A sentence for each file that is missing, extra or changed; none when all agree.
///
/// `hashes` lists all files of the build; files that digests never cover are ignored. `locate`
/// gives a file's path, and is called only for a SHA-512 digest, for which the files must be read
/// again.
Strings digest_violations(const Digest& digest, const FileHashes& hashes,
                          const std::function<fs::path(const std::string&)>& locate);
/// Like the overload above, but hashes the files below `folder`.
Strings digest_violations(const Digest& digest, const fs::path& folder);

/// Throws `Errc::integrity` if there are violations. `build` names the build for the user.
void require_no_violations(const Strings& violations, std::string_view build);

}  // namespace khub
