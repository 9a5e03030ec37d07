#include "store/uses.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/file_lock.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

constexpr int use_format = 1;

using Testimony = Witnesses::Testimony;

std::unordered_set<std::string> words_in(std::string_view text) {
    constexpr std::string_view hex = "0123456789abcdef";
    std::unordered_set<std::string> words;
    for (std::string& part : split(replace_all(text, "'", "\""), '"')) {
        words.insert(std::move(part));
    }
    for (std::size_t at = 0; (at = text.find_first_of(hex, at)) != std::string_view::npos;) {
        const std::string_view word = text.substr(at, text.find_first_not_of(hex, at) - at);
        if (is_commit_id(word)) {
            words.emplace(word);
        }
        at += word.size();
    }
    return words;
}

/// Shares one `Witnesses` cache, because several threads look up builds in the same lock file.
bool is_named_by_witness(const BuildUse& use, const BuildKey& key) {
    static std::mutex mutex;
    static Witnesses witnesses;
    const std::scoped_lock lock(mutex);
    return witnesses.hear(use, key) == Testimony::names_it;
}

fs::path use_file(const RepoLayout& layout, const BuildKey& key, const fs::path& witness) {
    return layout.uses() /
           fmt::format("{}.{}.json", record_name(key), quick_hash_hex(witness.native()));
}

fs::path absolute_witness(const BuildUse& use) {
    return use.witness.empty() ? fs::path() : fs::absolute(use.witness);
}

BuildUse::Kind parse_kind(std::string_view text) {
    for (const auto kind : {BuildUse::Kind::environment, BuildUse::Kind::project}) {
        if (text == to_string(kind)) {
            return kind;
        }
    }
    return BuildUse::Kind::direct;
}

UseRecord read_record(const fs::path& file, const RepoId& repo, std::string_view text) {
    const Value record = parse_json(text, file.native());
    require_known_format(record, use_format, file.native());
    return {file,
            {repo, record.at("commit").as_string(), record.at("variant").as_string()},
            {parse_kind(record.at("kind").as_string()),
             percent_decode(record.at("witness").as_string()).value_or("")},
            record.at("host").as_string(),
            record.at("process").as_string()};
}

}  // namespace

std::string_view to_string(BuildUse::Kind kind) {
    return kind == BuildUse::Kind::environment ? "environment"
           : kind == BuildUse::Kind::project   ? "project"
                                               : "direct";
}

Testimony Witnesses::hear(const fs::path& file, const std::string& word) {
    struct stat status{};
    const auto stamp = stamp_of(file);
    if (stat(file.c_str(), &status) != 0) {
        return errno == ENOENT || errno == ENOTDIR ? Testimony::absent : Testimony::unreadable;
    }
    std::string identity = fmt::format("{} {} {} {}", status.st_ino, status.st_size,
                                       status.st_ctime, stamp ? stamp->modified_ns : 0);
    Content& content = contents_[file];
    try {
        if (content.identity != identity) {
            content = {std::move(identity), words_in(read_file_if_exists(file).value_or(""))};
        }
    } catch (const Error&) {
        return Testimony::unreadable;
    }
    return content.words.contains(word) ? Testimony::names_it : Testimony::does_not;
}

Testimony Witnesses::hear(const BuildUse& use, const BuildKey& key) {
    if (use.witness.empty()) {
        return Testimony::names_it;
    }
    const Testimony testimony = hear(use.witness, key.commit);
    return testimony == Testimony::names_it && use.kind == BuildUse::Kind::environment
               ? hear(use.witness, key.variant)
               : testimony;
}

bool UseRecord::is_witnessed(Witnesses& witnesses, bool trust_other_hosts) const {
    const Testimony testimony = witnesses.hear(use, key);
    return testimony == Testimony::names_it || testimony == Testimony::unreadable ||
           (testimony == Testimony::absent && trust_other_hosts && host != host_name());
}

bool UseRecord::is_pending() const {
    return process != process_mark() && may_be_running(process, file);
}

std::vector<UseRecord> read_use_records(const RepoLayout& layout, const RepoId& repo) {
    std::vector<UseRecord> records;
    for (const std::string& name : list_folder(layout.uses())) {
        const fs::path file = layout.uses() / name;
        const auto text = name.ends_with(".json") ? read_file_if_exists(file) : std::nullopt;
        if (!text) {
            continue;
        }
        try {
            records.push_back(read_record(file, repo, *text));
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            throw error.with_code(Errc::failure)
                .with_hint(fmt::format("remove {}, then run `khub sync` where that build is used",
                                       shell_quote(file.native())));
        }
    }
    return records;
}

void Store::add_use(const BuildKey& key, const BuildUse& use) const {
    const RepoLayout layout(*this, key.repo);
    const BuildUse absolute{use.kind, absolute_witness(use)};
    const fs::path file = use_file(layout, key, absolute.witness);
    if (path_exists(layout.receipt(key))) {
        layout.pin(key.commit);
    }
    if (path_exists(file) && is_named_by_witness(absolute, key)) {
        return;
    }
    // The witness is percent-encoded, because a path need not be valid UTF-8.
    const Value record = Value::object({{"format", use_format},
                                        {"commit", key.commit},
                                        {"variant", key.variant},
                                        {"kind", to_string(use.kind)},
                                        {"witness", percent_encode(absolute.witness.native(), "/")},
                                        {"host", host_name()},
                                        {"process", process_mark()}});
    write_if_allowed([&] {
        layout.create_in(layout.uses(), [&] { replace_file(file, to_pretty_json(record) + "\n"); });
    });
}

void Store::confirm_use(const BuildKey& key, const BuildUse& use) const {
    const RepoLayout layout(*this, key.repo);
    if (path_exists(use_file(layout, key, absolute_witness(use)))) {
        layout.pin(key.commit);
    } else {
        add_use(key, use);
    }
}

std::vector<BuildUse> Store::uses(const BuildKey& key) const {
    return uses()[key];
}

std::map<BuildKey, std::vector<BuildUse>> Store::uses() const {
    Witnesses witnesses;
    std::map<BuildKey, std::vector<BuildUse>> holding;
    for (const RepoId& repo : repos()) {
        const RepoLayout layout(*this, repo);
        // Skip a repository that only another user can read. `Store::receipts` warns about it.
        if (access(layout.receipts().c_str(), R_OK) != 0 && errno == EACCES) {
            continue;
        }
        for (const UseRecord& record : read_use_records(layout, repo)) {
            if (record.is_witnessed(witnesses) || record.is_pending()) {
                holding[record.key].push_back(record.use);
            }
        }
    }
    return holding;
}

}  // namespace khub
