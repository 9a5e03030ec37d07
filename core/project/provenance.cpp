#include "project/provenance.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "check/memo.hpp"
#include "format/license.hpp"
#include "select/plan.hpp"
#include "source/hub_source.hpp"
#include "source/verification.hpp"

namespace khub {
namespace {

constexpr std::string_view provenance_memo_kind = "provenance-v1";
constexpr std::size_t releases_at_once = 16;

Provenance provenance_in(const std::string& text) {
    const Metadata metadata = Metadata::parse(text, metadata_file);
    const auto url = [&](std::string_view key) {
        const Value* member = metadata.document.find(key);
        return member != nullptr && member->is_string() ? member->as_string() : "";
    };
    return {license_or_unknown(metadata.license), url("source"), url("upstream")};
}

std::string provenance_key(const Release& release) {
    return to_lower(release.repo.to_string()) + " " + release.commit;
}

Provenances recall_provenances(const Release& release) {
    StampChecker checker;
    const auto memo = recall_memo(provenance_memo_kind, provenance_key(release), checker);
    Provenances known;
    try {
        for (const Value& entry :
             memo ? memo->content.at("builds").members() : std::vector<Value>()) {
            known[entry.key()] = {entry.at("license").as_string(), entry.at("source").as_string(),
                                  entry.at("upstream").as_string()};
        }
    } catch (const Error&) {
        return {};
    }
    return known;
}

void remember_release(const Release& release, const Provenances& known) {
    Value builds = Value::object();
    for (const auto& [hash, one] : known) {
        builds.append(hash, Value::object({{"license", one.license},
                                           {"source", one.source},
                                           {"upstream", one.upstream}}));
    }
    remember_memo(provenance_memo_kind, provenance_key(release),
                  {Value::object({{"builds", builds}}), {}});
}

Provenances read_release(Services& services, HubSource& hub, const Release& release) {
    Provenances known = recall_provenances(release);
    std::vector<std::pair<const Build*, std::future<std::optional<std::string>>>> pending;
    for (const Build& build : release.builds) {
        const std::string& hash = build.metadata_sha256;
        if (hash.empty() || known.contains(hash)) {
            continue;
        }
        const fs::path folder =
            hub.store().build_folder({release.repo, release.commit, build.variant});
        if (const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
            text && sha256_hex(*text) == hash) {
            known[hash] = provenance_in(*text);
        } else if (services.settings().offline()) {
            throw Error(Errc::offline, fmt::format("the licence of {} is not in the cache, and "
                                                   "khub is offline",
                                                   describe(release, build)))
                .with_hint("run this once with a hub in reach");
        } else {
            const std::string path = fmt::format("build/{}/{}", build.variant, metadata_file);
            pending.emplace_back(&build, hub.hub().read_file(release.repo, release.commit, path));
        }
    }
    for (auto& [build, answer] : pending) {
        const auto text = answer.get();
        if (!text) {
            throw Error(Errc::not_found, fmt::format("{} does not have the locked {}",
                                                     hub.endpoint(), describe(release, *build)));
        }
        require_expected_hashes(
            release, {.variant = build->variant, .metadata_sha256 = build->metadata_sha256},
            {.metadata_sha256 = sha256_hex(*text)});
        known[build->metadata_sha256] = provenance_in(*text);
    }
    if (!pending.empty()) {
        remember_release(release, known);
    }
    return known;
}

}  // namespace

Provenances read_provenances(Services& services, const Project& project, const Lock& lock) {
    const auto hubs = project.hubs_of(lock);
    std::vector<Provenances> each(lock.kernels.size());
    parallel_for(each.size(), releases_at_once, [&](std::size_t index) {
        each[index] =
            read_release(services, *services.hub_source(hubs[index]), lock.kernels[index].release);
    });
    Provenances all{{"", {std::string(unknown_license), "", ""}}};
    for (Provenances& known : each) {
        all.merge(known);
    }
    return all;
}

void remember_provenances(const Plan& plan) {
    std::set<const KnownRelease*> seen;
    for (const std::size_t index : plan.all_taken()) {
        const ReleasePtr& known = plan.choices[index].known;
        if (!known || known->documents.empty() || !seen.insert(known.get()).second) {
            continue;
        }
        Provenances found;
        for (const Build& build : known->release.builds) {
            const auto documents = known->documents.find(build.variant);
            if (documents != known->documents.end() && documents->second.metadata &&
                documents->second.defect.empty()) {
                found[build.metadata_sha256] = provenance_in(*documents->second.metadata);
            }
        }
        remember_release(known->release, found);
    }
}

void require_allowed_licenses(Services& services, const Project& project, const Lock& lock) {
    const TrustPolicy& policy = services.trust();
    if (!policy.limits_licenses()) {
        return;
    }
    const Provenances known = read_provenances(services, project, lock);
    Strings refusals;
    for (const LockedKernel& kernel : lock.kernels) {
        for (const Build& build : kernel.release.builds) {
            if (const auto why = policy.license_refusal(known.at(build.metadata_sha256).license)) {
                add_unique(refusals, fmt::format("`{}` {}", kernel.release.to_string(), *why));
            }
        }
    }
    if (!refusals.empty()) {
        throw Error(Errc::untrusted, "the lock has builds whose licence is not allowed")
            .with_notes(refusals)
            .with_hint(
                "`khub update` or `khub remove` those kernels, or add to `licenses` under "
                "`[trust]`");
    }
}

}  // namespace khub
