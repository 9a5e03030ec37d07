#include "trust/policy.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "format/license.hpp"
#include "trust/rules.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub {
namespace {

/// The result of checking a signature against one `[trust]` table.
struct SignerFinding {
    /// Empty unless the signature is valid and the table names its signer.
    std::string signer;
    std::string doubt;
};

/// Checks one signature against several tables, verifying it only once for each trusted root.
class SignatureJudge {
public:
    SignatureJudge(sigstore::Bundle bundle, std::string_view artifact)
        : bundle_(std::move(bundle)), artifact_(artifact) {}

    /// Throws for an invalid signature.
    SignerFinding judge(const std::vector<SignerRule>& rules,
                        const std::optional<fs::path>& root_file) {
        try {
            const sigstore::TrustedRoot root = sigstore::TrustedRoot::load(root_file);
            if (bundle_.certificate.empty()) {
                return {verify_with_keys(bundle_, artifact_, keys_of(rules), root).signer(), {}};
            }
            auto known = identities_.find(root_file);
            if (known == identities_.end()) {
                known =
                    identities_.emplace(root_file, verify_keyless(bundle_, artifact_, root)).first;
            }
            const sigstore::Identity& identity = known->second;
            if (std::ranges::any_of(rules,
                                    [&](const auto& rule) { return rule.accepts(identity); })) {
                return {identity.signer(), {}};
            }
            return {{}, describe_stranger(identity)};
        } catch (const Error& error) {
            error.rethrow_unless(Errc::untrusted);
            return {{}, error.message()};
        }
    }

private:
    static std::vector<PublicKey> keys_of(const std::vector<SignerRule>& rules) {
        std::vector<PublicKey> keys;
        for (const SignerRule& rule : rules) {
            if (!rule.key.empty()) {
                keys.push_back(PublicKey::load(rule.key));
            }
        }
        return keys;
    }

    static std::string describe_stranger(const sigstore::Identity& identity) {
        return fmt::format(
            "it was made by {}{}, whom the policy does not name", identity.signer(),
            identity.workflow.empty() ? "" : fmt::format(" (workflow {})", identity.workflow));
    }

    sigstore::Bundle bundle_;
    std::string_view artifact_;
    std::map<std::optional<fs::path>, sigstore::Identity> identities_;
};

bool has_required(const std::vector<SignerRule>& rules) {
    return std::ranges::any_of(rules, &SignerRule::required);
}

/// Checks a signature against every table's rules for `repo`. Any table that requires a signer can
/// veto. If such a table names no signer itself, only signers from earlier tables count, so a
/// project cannot satisfy the user's requirement with a signer of its own.
SignerFinding find_signer(const std::vector<TrustTable>& tables, const SignedBuild& build,
                          const RepoId& repo) {
    if (!build.metadata) {
        throw Error(Errc::integrity, "the `metadata.json` that it signs is missing");
    }
    std::optional<SignatureJudge> judge;
    try {
        judge.emplace(sigstore::Bundle::parse(*build.signature), *build.metadata);
    } catch (const Error& error) {
        error.rethrow_unless(Errc::untrusted);
        return {{}, error.message()};
    }
    SignerFinding joint;
    std::optional<SignerFinding> veto;
    for (const TrustTable& table : tables) {
        const auto rules = table.signers_for(repo);
        // The built-in table is always checked, so an invalid signature is caught under any policy.
        const bool is_asked =
            &table == &tables.front() || std::ranges::any_of(rules, &SignerRule::names_signer);
        const SignerFinding finding = is_asked ? judge->judge(rules, table.trusted_root) : joint;
        if (finding.signer.empty() && has_required(rules)) {
            veto = finding;
        }
        if (joint.signer.empty()) {
            joint = finding;
        }
    }
    return veto.value_or(joint);
}

std::string name_of(const SignedBuild& build) {
    return fmt::format("`{}` ({})", build.kernel.repo.to_string(), build.variant);
}

/// A signature proves only who made a build, so also check that the signed name and version are
/// those of the requested kernel.
void check_signed_labels(const SignedBuild& build, const Metadata& metadata, bool required,
                         Strings& warnings) {
    const auto branch_version = version_of_branch(build.revision);
    if (branch_version && metadata.version != branch_version) {
        throw Error(Errc::untrusted,
                    fmt::format("{} is on the branch `{}`, but was signed {}", name_of(build),
                                build.revision,
                                metadata.version ? fmt::format("as version {}", *metadata.version)
                                                 : "without a version"))
            .with_hint(
                "a branch that is made by hand inherits the builds of `main`; its publisher can "
                "delete them")
            .as_misplaced();
    }
    const auto comparable = [](std::string_view name) { return to_lower(python_name(name)); };
    if (comparable(metadata.name.value_or("")) == comparable(build.kernel.repo.name())) {
        return;
    }
    std::string message = fmt::format(
        "`{}` was signed {}", build.kernel.repo.to_string(),
        metadata.name ? fmt::format("under the name `{}`", *metadata.name) : "without a name");
    if (required) {
        throw Error(Errc::untrusted, std::move(message))
            .with_note("where a signer is required, the signed name must be the repository's");
    }
    warnings.push_back(std::move(message));
}

Error missing_signer(const SignedBuild& build, const SignerFinding& finding, bool required) {
    const std::string state =
        build.signature ? "has a signature that cannot be checked" : "is not signed";
    const std::string demand =
        required ? "the trust policy requires a signer"
                 : fmt::format("the lock records the signer {}", build.locked_signer);
    const Error error(Errc::untrusted, fmt::format("{} {}, but {}", name_of(build), state, demand));
    if (!build.signature) {
        return error.with_hint("ask its publisher to sign it: `khub publish --key FILE`");
    }
    if (!required && build.locked_signer.starts_with("key:")) {
        return error.with_note(finding.doubt)
            .with_hint(
                "the lock has only the key's fingerprint; get its `.pub` file, and name it in "
                "`signers` under the project's `[trust]`");
    }
    return error.with_note(finding.doubt)
        .with_hint("if you trust its signer, name them in `signers` under `[trust]`");
}

void require_allowed_license(const TrustPolicy& policy, const SignedBuild& build) {
    const std::string license = license_or_unknown(
        build.metadata ? Metadata::parse(*build.metadata, metadata_file).license : std::nullopt);
    if (const auto why = policy.license_refusal(license)) {
        throw Error(Errc::untrusted, fmt::format("{} {}", name_of(build), *why))
            .with_hint(license == unknown_license
                           ? "ask its publisher to state a `license`, or list `\"unknown\"` there"
                           : "take another kernel or version, or list the licence there");
    }
}

}  // namespace

struct TrustPolicy::State {
    /// The built-in table comes first.
    std::vector<TrustTable> tables;
    bool trust_all = false;
};

TrustPolicy::TrustPolicy(const TrustOptions& options) {
    auto state = std::make_shared<State>();
    state->trust_all = options.trust_all;
    state->tables.push_back(TrustTable::built_in());
    for (const TrustSource& source : options.sources) {
        state->tables.push_back(TrustTable::read(source));
    }
    if (options.trusted_root) {
        for (TrustTable& table : state->tables) {
            table.trusted_root = options.trusted_root;
        }
    }
    state_ = std::move(state);
}

bool TrustPolicy::allows_publisher(const RepoId& repo) const {
    const auto covers = [&](const std::string& pattern) { return pattern_covers(pattern, repo); };
    return state_->trust_all || std::ranges::any_of(state_->tables, [&](const TrustTable& table) {
               return std::ranges::any_of(table.publishers, covers);
           });
}

std::optional<std::string> TrustPolicy::denial(const KernelIds& kernel, std::string_view commit,
                                               const Build& build) const {
    for (const TrustTable& table : state_->tables) {
        for (const DenyRule& rule : table.denials) {
            if (std::ranges::any_of(kernel.all(), [&](const RepoId& repo) {
                    return rule.matches(repo, commit, build);
                })) {
                return fmt::format("denied by `[trust]`{}{}",
                                   rule.origin.empty() ? "" : " in " + rule.origin,
                                   rule.reason.empty() ? "" : ": " + rule.reason);
            }
        }
    }
    return std::nullopt;
}

void TrustPolicy::require_not_denied(const KernelIds& kernel, std::string_view commit,
                                     const Build& build) const {
    if (const auto reason = denial(kernel, commit, build)) {
        throw denial_error(kernel.repo, commit, build.variant, *reason);
    }
}

bool TrustPolicy::limits_licenses() const {
    return std::ranges::any_of(state_->tables,
                               [](const TrustTable& table) { return table.licenses.has_value(); });
}

std::optional<std::string> TrustPolicy::license_refusal(const std::string& license) const {
    for (const TrustTable& table : state_->tables) {
        if (table.licenses && !is_license_allowed(license, *table.licenses)) {
            return fmt::format("{}, which `licenses` under `[trust]`{} does not allow",
                               license == unknown_license
                                   ? "has an unknown licence"
                                   : fmt::format("has the licence `{:.200}`", license),
                               table.licenses_origin.empty() ? "" : " in " + table.licenses_origin);
        }
    }
    return std::nullopt;
}

bool TrustPolicy::denies_by_hash() const {
    return std::ranges::any_of(state_->tables, [](const TrustTable& table) {
        return std::ranges::any_of(table.denials,
                                   [](const DenyRule& rule) { return !rule.files_hash.empty(); });
    });
}

bool TrustPolicy::names_signers(const RepoId& repo) const {
    return std::ranges::any_of(
        state_->tables, [&](const TrustTable& table) { return !table.signers_for(repo).empty(); });
}

bool TrustPolicy::requires_signer(const RepoId& repo) const {
    return std::ranges::any_of(state_->tables, [&](const TrustTable& table) {
        return has_required(table.signers_for(repo));
    });
}

SignerCheck TrustPolicy::check_signature(const SignedBuild& build) const {
    bool required = false;
    SignerCheck check;
    SignerFinding finding;
    try {
        for (const RepoId& repo : build.kernel.all()) {
            const SignerFinding own =
                build.signature ? find_signer(state_->tables, build, repo) : SignerFinding{};
            if (requires_signer(repo) && own.signer.empty()) {
                const Error error = missing_signer(build, own, true);
                throw repo == build.kernel.repo
                    ? error
                    : error.with_note(fmt::format("it was asked for as `{}`", repo.to_string()));
            }
            required |= requires_signer(repo);
            finding = finding.signer.empty() ? own : finding;
        }
    } catch (const Error& error) {
        error.rethrow_unless(Errc::integrity);
        throw error.with_context(fmt::format("the signature of {} is invalid", name_of(build)));
    }
    if (!finding.signer.empty()) {
        const Metadata metadata = Metadata::parse(*build.metadata, metadata_file);
        check_signed_labels(build, metadata, required, check.warnings);
        if (!metadata.digest) {
            finding = {{}, "the signed metadata has no digest, so it covers none of the files"};
        }
    }

    if (finding.signer.empty() && (required || !build.locked_signer.empty())) {
        throw missing_signer(build, finding, required);
    }
    if (!build.locked_signer.empty() && finding.signer != build.locked_signer) {
        throw Error(Errc::untrusted,
                    fmt::format("{} has another signer than the lock records", name_of(build)))
            .with_note("locked: " + build.locked_signer)
            .with_note("found:  " + finding.signer);
    }
    if (!finding.doubt.empty()) {
        check.warnings.push_back(fmt::format("the signature of `{}` counts for nothing: {}",
                                             build.kernel.repo.to_string(), finding.doubt));
    }
    if (limits_licenses()) {
        require_allowed_license(*this, build);
    }
    check.signer = finding.signer;
    return check;
}

std::string TrustPolicy::fingerprint(const KernelIds& kernel) const {
    // Compare files by content, since container image builders reset modification times.
    const auto content = [](const fs::path& file) {
        return Value(sha256_hex(read_file_if_exists(file).value_or("")));
    };
    Value parts = Value::array();
    for (const TrustTable& table : state_->tables) {
        Value part = Value::array({table.trusted_root ? content(*table.trusted_root) : Value()});
        for (const RepoId& repo : kernel.all()) {
            for (const SignerRule& rule : table.signers_for(repo)) {
                part.push_back(
                    Value::array({repo.to_string(), rule.required,
                                  rule.key.empty() ? Value() : content(rule.key), rule.issuer,
                                  rule.repository, rule.identity, rule.workflows}));
            }
        }
        if (table.licenses) {
            part.push_back(Value::object({{"licenses", *table.licenses}}));
        }
        parts.push_back(std::move(part));
    }
    return to_json(parts);
}

std::vector<RepoId> KernelIds::all() const {
    std::vector<RepoId> ids{repo};
    ids.insert(ids.end(), asked_as.begin(), asked_as.end());
    return ids;
}

Error denial_error(const RepoId& repo, std::string_view commit, std::string_view variant,
                   std::string_view denial) {
    return Error(Errc::untrusted, fmt::format("`{}` ({}) at commit {} is {}", repo.to_string(),
                                              variant, commit, denial))
        .with_hint("move to another release, or remove the entry from `deny`");
}

Error untrusted_publisher(const RepoId& repo) {
    return Error(Errc::untrusted,
                 fmt::format("`{}` is not a trusted publisher, so `{}` is not installed",
                             repo.owner(), repo.to_string()))
        .with_note("a kernel is native code that runs inside your process")
        .with_hint(fmt::format(
            "if you trust it, pass `--trust`, or add `publishers = [\"{}\"]` under `[trust]` in "
            "khub.toml or ~/.config/khub/config.toml",
            repo.owner()));
}

}  // namespace khub
