#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "store/layout.hpp"

namespace khub {

/// Reads the locks and links that uses refer to. Many builds share one, so each is read again only
/// if it has changed.
class Witnesses {
public:
    enum class Testimony { names_it, does_not, absent, unreadable };

    Testimony hear(const BuildUse& use, const BuildKey& key);
    /// Whether the file has `word` as a whole string in quotes, or as a word of hex digits.
    Testimony hear(const fs::path& file, const std::string& word);

private:
    struct Content {
        std::string identity;
        std::unordered_set<std::string> words;
    };

    std::map<std::string, Content> contents_;
};

/// A `BuildUse` as it lies in the cache.
struct UseRecord {
    fs::path file;
    BuildKey key;
    BuildUse use;
    std::string host;
    std::string process;

    /// Whether the witness names the build. One that cannot be looked at is given the benefit of
    /// the doubt: it is another user's, or it is absent here and was recorded on another host.
    [[nodiscard]] bool is_witnessed(Witnesses& witnesses, bool trust_other_hosts = true) const;
    /// Whether another process recorded it and may not have written the witness yet.
    [[nodiscard]] bool is_pending() const;
};

std::vector<UseRecord> read_use_records(const RepoLayout& layout, const RepoId& repo);

std::string_view to_string(BuildUse::Kind kind);

}  // namespace khub
