#include "install/chooser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "base/khub_version.hpp"
#include "base/process.hpp"
#include "base/quick_hash.hpp"
#include "check/link_check.hpp"
#include "environment/link_lookup.hpp"
#include "environment/python_environment.hpp"

namespace khub {

Value ChosenBuild::link_details() const {
    const std::string needs = Metadata{.needs = build.needs}.to_text();
    return Value::object({{"files_hash", build.files_hash},
                          {"metadata_sha256", build.metadata_sha256},
                          {"signer", build.signer},
                          {"policy", policy},
                          {"needs", parse_json(needs, metadata_file)},
                          {"examination", examination.to_value()}});
}

std::optional<Release> release_of(const Link& link) {
    const LinkedBuild& linked = link.build;
    try {
        const Build build{
            .variant = linked.variant,
            .needs = Metadata::parse(to_json(link.details.at("needs")), metadata_file).needs,
            .files_hash = link.details.at("files_hash").as_string(),
            .metadata_sha256 = link.details.at("metadata_sha256").as_string()};
        return Release{linked.repo, linked.version, linked.revision, linked.commit, {build}};
    } catch (const Error&) {
        return std::nullopt;
    }
}

BuildChooser::BuildChooser(Services& services, const Destination& destination,
                           const InstallOptions& options)
    : services_(services),
      destination_(destination),
      check_links_(!options.no_link_check),
      cache_mode_asked_for_(options.link_mode_asked_for() == "cache"),
      no_link_reason_(options.no_link_reason(destination)) {
    software_ = fmt::format("{} {} {}", khub_version(), check_links_, link_check_variables());
    hardware_ = get_variable("KHUB_PLUGIN_PATH").value_or("");
    for (const Target& device : destination.machine.devices) {
        hardware_ += to_json(device.to_json());
    }
}

std::optional<ChosenBuild> BuildChooser::choose(const Offer& offer,
                                                std::vector<Candidate>& candidates,
                                                Terms terms) const {
    for (Candidate& candidate : candidates) {
        if (candidate.verdict() > terms.at_worst) {
            continue;
        }
        const auto documents = offer.documents.find(candidate.variant);
        terms.fetch.metadata =
            documents != offer.documents.end() ? documents->second.metadata : std::nullopt;
        ChosenBuild chosen = try_build(offer, candidate, terms);
        candidate = chosen.candidate;
        if (candidate.usable()) {
            return chosen;
        }
        services_.reporter().detail(
            fmt::format("turned down {} of `{}`", candidate.variant, offer.release.to_string()));
    }
    return std::nullopt;
}

void BuildChooser::recall(const Offer& offer, std::vector<Candidate>& candidates) const {
    for (Candidate& candidate : candidates) {
        const Build& build = *offer.release.find_build(candidate.variant);
        const auto examination =
            candidate.usable()
                ? recall_examination(memo_key_of(untried(offer.release, build, services_.store())),
                                     stamp_checker_)
                : std::nullopt;
        if (examination) {
            candidate =
                judge_examined(services_.backends(), destination_.machine, build, *examination);
        }
    }
    // An install tries them in the order that they had before their files were seen.
    std::stable_partition(candidates.begin(), candidates.end(),
                          [](const Candidate& candidate) { return candidate.usable(); });
}

ChosenBuild BuildChooser::untried(const Release& release, const Build& expected,
                                  const Store& store) const {
    return {
        .release = {release.repo, release.version, release.revision, release.commit},
        .build = expected,
        .folder = store.build_folder({release.repo, release.commit, expected.variant}),
        .policy = quick_hash_hex(services_.trust().fingerprint(release.repo) + release.revision),
        .fingerprint = quick_hash_hex(software_)};
}

std::string BuildChooser::memo_key_of(const ChosenBuild& untried) const {
    return join(
        {untried.folder, untried.build.signer, untried.policy, untried.fingerprint, hardware_,
         destination_.python != nullptr ? destination_.python->interpreter() : fs::path()},
        "\n");
}

bool BuildChooser::take_from_link(ChosenBuild& chosen, const Store& store) const {
    const PythonEnvironment* python = linked_python();
    const BuildKey key{chosen.release.repo, chosen.release.commit, chosen.build.variant};
    auto link = python != nullptr ? find_link_holding(*python, key) : std::nullopt;
    if (!link || link->details.optional_string("policy") != chosen.policy) {
        return false;
    }
    const auto linked = release_of(*link);
    const std::string signer = link->details.optional_string("signer").value_or("");
    if (!linked || (!chosen.build.signer.empty() && chosen.build.signer != signer)) {
        return false;
    }
    // A copy needs no cache, which an image usually leaves out.
    if ((link->mode == LinkMode::cache || cache_mode_asked_for_) &&
        (link->build.folder != chosen.folder ||
         !store.find_intact({chosen.release.repo, chosen.release.commit, chosen.build.variant}))) {
        return false;
    }
    require_expected_hashes(chosen.release, chosen.build, linked->builds.front());
    chosen.build = linked->builds.front();
    chosen.build.signer = signer;
    chosen.examination = Examination::from_value(link->details.at("examination"));
    chosen.examination.stamps = link->stamps;
    chosen.link_is_current =
        link->fingerprint == chosen.fingerprint && stamp_checker_.are_current(link->stamps);
    // The link may have been made on another machine. The archs that were found still hold.
    chosen.examination.device_code = {};
    if (!is_folder(chosen.folder)) {
        chosen.folder = link->build.folder;  // A copy goes by the place that it was made from.
    }
    chosen.link = std::move(link);
    return true;
}

ChosenBuild BuildChooser::try_build(const Offer& offer, const Candidate& ranked,
                                    const Terms& terms) const {
    const Release& release = offer.release;
    const Build& expected = *release.find_build(ranked.variant);
    const Store& store = services_.store(terms.fetch.hub_name);
    const BuildKey key{release.repo, release.commit, expected.variant};
    ChosenBuild chosen = untried(release, expected, store);
    const auto judge = [&] {
        chosen.candidate = judge_examined(services_.backends(), destination_.machine, chosen.build,
                                          chosen.examination);
        return chosen.candidate.usable();
    };
    if (take_from_link(chosen, store) && chosen.link_is_current) {
        // Asking the plugin again would tell nothing new.
        const bool is_as_ranked = chosen.build.needs == expected.needs &&
                                  (expected.needs.archs || !chosen.examination.archs);
        if (is_as_ranked) {
            chosen.candidate = with_examination(ranked, chosen.examination);
        } else {
            judge();
        }
        return chosen;
    }

    const std::string memo_key = memo_key_of(chosen);
    const auto recalled = recall_examination(memo_key, stamp_checker_);
    const auto examine_in = [&](const fs::path& folder) {
        chosen.examination = recalled ? *recalled
                                      : examine(services_.backends(), destination_, chosen.build,
                                                folder, check_links_);
        if (!recalled) {
            remember_examination(memo_key, chosen.examination);
        }
        return judge();
    };
    if (chosen.link) {
        // Only its surroundings changed, as when an image first runs beside a driver.
        if (const std::string change = link_staleness(*chosen.link); !change.empty()) {
            services_.reporter().detail(
                fmt::format("checking `{}` again, since {}", release.to_string(), change));
        }
        examine_in(chosen.link->mode == LinkMode::copy ? folder_of(*chosen.link) : chosen.folder);
        return chosen;
    }
    if (recalled) {
        chosen.examination = *recalled;
        if (!judge()) {
            return chosen;
        }
        store.add_use(key, terms.fetch.use);
        const auto receipt = store.find_intact(key);
        if (receipt && (expected.signer.empty() || receipt->build.signer == expected.signer)) {
            require_expected_hashes(release, expected, receipt->build);
            services_.trust().require_not_denied(release.repo, release.commit, receipt->build);
            chosen.build = receipt->build;
            judge();
            return chosen;
        }
    }

    FetchOptions fetch = terms.fetch;
    fetch.accept = [&](const fs::path& folder, const Build& verified) {
        chosen.build = verified;
        return examine_in(folder);
    };
    chosen.fetched = fetch_with(services_, release, expected, fetch).is_new;
    return chosen;
}

}  // namespace khub
