#include "store/uses.hpp"

#include <fmt/format.h>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/liveness.hpp"
#include "base/quick_hash.hpp"

namespace khub {
namespace {

constexpr int use_format = 1;

enum class Testimony { names_it, does_not, absent, unreadable };

Testimony hear(const BuildUse& use, const BuildKey& key) {
    if (use.witness.empty()) {
        return Testimony::names_it;
    }
    try {
        const auto text = read_file_if_exists(use.witness);
        if (!text) {
            return Testimony::absent;
        }
        const bool names_it =
            contains(*text, key.commit) &&
            (use.kind != BuildUse::Kind::environment || contains(*text, key.variant));
        return names_it ? Testimony::names_it : Testimony::does_not;
    } catch (const Error&) {
        return Testimony::unreadable;
    }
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

bool UseRecord::is_witnessed(bool trust_other_hosts) const {
    const Testimony testimony = hear(use, key);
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
            if (error.code() != Errc::invalid_input) {
                throw;
            }
            throw error.with_code(Errc::failure)
                .with_hint(fmt::format("remove {}, then run `khub sync` where that build is used",
                                       shell_quote(file.native())));
        }
    }
    return records;
}

void Store::add_use(const BuildKey& key, const BuildUse& use) const {
    const RepoLayout layout(*this, key.repo);
    const BuildUse absolute{use.kind, use.witness.empty() ? fs::path() : fs::absolute(use.witness)};
    const fs::path file = layout.uses() / fmt::format("{}.{}.json", record_name(key),
                                                      quick_hash_hex(absolute.witness.native()));
    if (path_exists(file) && hear(absolute, key) == Testimony::names_it) {
        return;
    }
    // Escaped, since a path need not be UTF-8.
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

std::vector<BuildUse> Store::uses(const BuildKey& key) const {
    std::vector<BuildUse> holding;
    for (const UseRecord& record : read_use_records(RepoLayout(*this, key.repo), key.repo)) {
        if (record.key == key && (record.is_witnessed() || record.is_pending())) {
            holding.push_back(record.use);
        }
    }
    return holding;
}

}  // namespace khub
