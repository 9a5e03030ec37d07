#include "trust/rules.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/process.hpp"
#include "format/license.hpp"

namespace khub {
namespace {

constexpr std::size_t max_allowed_licenses = 1000;
constexpr std::string_view files_hash_prefix = "sha256-";

/// Empty when absent. An empty string is refused, since it would match everything.
std::string text_member(const Value& table, std::string_view key) {
    const Value* member = table.find(key);
    if (member == nullptr) {
        return {};
    }
    if (trim(member->as_string()).empty()) {
        throw member->error(fmt::format("`{}` is empty", key));
    }
    return std::string(trim(member->as_string()));
}

/// Refuses a pattern that can match no kernel, because its rule would silently have no effect.
std::string read_pattern(const Value& value) {
    const std::string pattern = to_lower(trim(value.as_string()));
    const Strings parts = split(pattern, '/');
    const bool valid =
        parts.size() <= 2 && std::ranges::all_of(parts, [](const std::string& part) {
            return RepoId::is_valid_part(replace_all(replace_all(part, "*", "x"), "?", "x"));
        });
    if (!valid) {
        throw value.error(fmt::format("`{}` is not a pattern of kernels", value.as_string()))
            .with_hint("write `owner/name`, `owner/*` or `*`");
    }
    return pattern;
}

std::string read_kernels(const Value& value) {
    std::string pattern = read_pattern(value);
    if (!contains(pattern, "/") && pattern != "*") {
        throw value.error(fmt::format("`{}` could be an owner or a name", pattern))
            .with_hint(fmt::format("write `{0}/*` or `{1}/{0}`", pattern, default_owner));
    }
    return pattern;
}

fs::path read_path(const std::string& text, const fs::path& folder) {
    return text.starts_with("~/") ? home_folder() / text.substr(2) : folder / text;
}

SignerRule read_signer(const Value& entry, const fs::path& folder) {
    entry.refuse_unknown_keys(
        {"kernels", "required", "key", "issuer", "repository", "identity", "workflow"});
    SignerRule rule;
    rule.kernels = read_kernels(entry.at("kernels"));
    rule.required = entry.optional_bool("required").value_or(false);
    rule.issuer = text_member(entry, "issuer");
    rule.repository = text_member(entry, "repository");
    rule.identity = text_member(entry, "identity");
    if (std::string workflow = text_member(entry, "workflow"); !workflow.empty()) {
        rule.workflows.push_back(std::move(workflow));
    }
    if (const std::string key = text_member(entry, "key"); !key.empty()) {
        rule.key = read_path(key, folder);
    }

    const bool has_subject = !rule.repository.empty() || !rule.identity.empty();
    const bool keyless = has_subject || !rule.issuer.empty() || !rule.workflows.empty();
    if (keyless && !rule.key.empty()) {
        throw entry.error("a signer is a `key` or a keyless identity, not both");
    }
    if (keyless && (rule.issuer.empty() || !has_subject)) {
        throw entry.error(
            "a keyless signer needs an `issuer`, and a `repository` or an `identity`");
    }
    if (!rule.names_signer() && !rule.required) {
        throw entry.error("this entry names no signer")
            .with_hint("give `key`, or `issuer` and `repository`");
    }
    return rule;
}

std::string read_commit(const Value& value) {
    std::string commit = to_lower(trim(value.as_string()));
    if (!is_commit_id(commit)) {
        throw value.error(
            fmt::format("`{}` is not a commit of 40 or 64 hex digits", value.as_string()));
    }
    return commit;
}

std::string read_files_hash(const Value& value) {
    std::string hash = to_lower(trim(value.as_string()));
    if (!hash.starts_with(files_hash_prefix) ||
        !is_hex(hash.substr(files_hash_prefix.size()), 64)) {
        throw value.error(fmt::format("`{}` is not a files hash", value.as_string()))
            .with_hint("copy it from khub.lock: `sha256-` and 64 hex digits");
    }
    return hash;
}

DenyRule read_denial(const Value& entry) {
    DenyRule rule;
    rule.origin = entry.source() != nullptr ? entry.source()->origin : "";
    if (entry.is_string()) {
        if (to_lower(trim(entry.as_string())).starts_with(files_hash_prefix)) {
            rule.files_hash = read_files_hash(entry);
        } else {
            rule.commit = read_commit(entry);
        }
        return rule;
    }
    entry.refuse_unknown_keys({"kernels", "commit", "variant", "files", "reason"});
    if (const Value* kernels = entry.find("kernels")) {
        rule.kernels = read_kernels(*kernels);
    }
    if (const Value* commit = entry.find("commit")) {
        rule.commit = read_commit(*commit);
    }
    if (const Value* files = entry.find("files")) {
        rule.files_hash = read_files_hash(*files);
    }
    rule.variants = text_member(entry, "variant");
    rule.reason = entry.optional_string("reason").value_or("");
    if (rule.kernels.empty() && rule.commit.empty() && rule.files_hash.empty()) {
        throw entry.error("a `deny` entry needs `kernels`, `commit` or `files`");
    }
    return rule;
}

std::string read_license(const Value& entry) {
    const std::string& text = entry.as_string();
    if (trim(text).empty() || text.size() > max_license_bytes) {
        throw entry.error(fmt::format("a licence's name has 1 to {} bytes", max_license_bytes));
    }
    return license_or_unknown(text);
}

SignerRule community_workflows(std::string_view repository, const Strings& files) {
    SignerRule rule;
    rule.kernels = fmt::format("{}/*", default_owner);
    rule.issuer = "https://token.actions.githubusercontent.com";
    rule.repository = fmt::format("https://github.com/huggingface/{}", repository);
    for (const std::string& file : files) {
        rule.workflows.push_back(
            fmt::format("{}/.github/workflows/{}@refs/heads/main", rule.repository, file));
    }
    return rule;
}

}  // namespace

bool pattern_covers(std::string_view pattern, const RepoId& repo) {
    return glob_match(pattern, to_lower(repo.to_string()));
}

bool SignerRule::accepts(const sigstore::Identity& signer) const {
    const auto is_signing_workflow = [&](const std::string& pattern) {
        return !signer.workflow.empty() && glob_match(pattern, signer.workflow);
    };
    return !issuer.empty() && issuer == signer.issuer &&
           (repository.empty() || repository == signer.repository) &&
           (identity.empty() || contains(signer.names, identity)) &&
           (workflows.empty() || std::ranges::any_of(workflows, is_signing_workflow));
}

bool DenyRule::matches(const RepoId& repo, std::string_view at_commit, const Build& build) const {
    return (kernels.empty() || pattern_covers(kernels, repo)) &&
           (commit.empty() || commit == at_commit) &&
           (variants.empty() || glob_match(variants, build.variant)) &&
           (files_hash.empty() || files_hash == build.files_hash);
}

TrustTable TrustTable::read(const TrustSource& source) {
    TrustTable table;
    if (source.table.is_null()) {
        return table;
    }
    source.table.refuse_unknown_keys({"publishers", "signers", "deny", "licenses", "trusted-root"});
    for (const Value& publisher : source.table.items_or_empty("publishers")) {
        const std::string pattern = read_pattern(publisher);
        table.publishers.push_back(contains(pattern, "/") ? pattern : pattern + "/*");
    }
    for (const Value& entry : source.table.items_or_empty("signers")) {
        table.signers.push_back(read_signer(entry, source.folder));
    }
    for (const Value& entry : source.table.items_or_empty("deny")) {
        table.denials.push_back(read_denial(entry));
    }
    if (const Value* licenses = source.table.find("licenses")) {
        require_at_most(max_allowed_licenses, source.table, {"licenses"});
        table.licenses_origin = licenses->source() != nullptr ? licenses->source()->origin : "";
        table.licenses.emplace();
        for (const Value& entry : licenses->items()) {
            table.licenses->push_back(read_license(entry));
        }
    }
    if (const std::string root = text_member(source.table, "trusted-root"); !root.empty()) {
        table.trusted_root = read_path(root, source.folder);
    }
    return table;
}

TrustTable TrustTable::built_in() {
    TrustTable table;
    table.signers = {
        community_workflows("kernels-community", {"build.yaml", "build-mac.yaml",
                                                  "build-windows.yaml", "sign-old-builds.yaml"}),
        community_workflows("kernels-community-rs", {"build.yaml"}),
    };
    return table;
}

std::vector<SignerRule> TrustTable::signers_for(const RepoId& repo) const {
    std::vector<SignerRule> rules = signers;
    std::erase_if(rules,
                  [&](const SignerRule& rule) { return !pattern_covers(rule.kernels, repo); });
    return rules;
}

}  // namespace khub
