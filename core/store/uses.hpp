#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "store/layout.hpp"

namespace khub {

/// Reads witness files, the locks and links that uses refer to. Many builds share a witness, so
/// each file is cached until it changes.
class Witnesses {
public:
    enum class Testimony { names_it, does_not, absent, unreadable };

    Testimony hear(const BuildUse& use, const BuildKey& key);
    /// Whether the file contains `word`, either as a whole quoted string or as a bare commit id.
    Testimony hear(const fs::path& file, const std::string& word);

private:
    struct Content {
        std::string identity;
        std::unordered_set<std::string> words;
    };

    std::map<std::string, Content> contents_;
};

/// A `BuildUse` as recorded in the cache.
struct UseRecord {
    fs::path file;
    BuildKey key;
    BuildUse use;
    std::string host;
    std::string process;

    /// Whether the witness names the build. Also true if the witness cannot be checked: it is
    /// unreadable, or (with `trust_other_hosts`) it is absent and the use was recorded on another
    /// host.
    [[nodiscard]] bool is_witnessed(Witnesses& witnesses, bool trust_other_hosts = true) const;
    /// Whether the process that recorded this use, other than our own, may still be running and so
    /// may not have written the witness yet.
    [[nodiscard]] bool is_pending() const;
};

std::vector<UseRecord> read_use_records(const RepoLayout& layout, const RepoId& repo);

std::string_view to_string(BuildUse::Kind kind);

}  // namespace khub
