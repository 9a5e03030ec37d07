#include "install/prospect.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "install/chooser.hpp"
#include "install/refusal.hpp"

namespace khub {

const Candidate* Prospect::best() const {
    return !candidates.empty() && candidates.front().usable() ? &candidates.front() : nullptr;
}

Prospect find_prospect(Services& services, const Requirement& requirement, const Machine& machine,
                       const std::optional<std::string>& hub_name, bool read_all_metadata,
                       const BuildChooser* chooser) {
    std::optional<ReleaseSearch> search;
    std::vector<Offer> cached;
    if (services.settings().offline()) {
        cached = cached_offers(services.store(hub_name), requirement, std::nullopt);
        std::reverse(cached.begin(), cached.end());
    }
    if (cached.empty()) {
        search.emplace(services, requirement, hub_name,
                       ReleaseSearch::Options{.only_for = read_all_metadata ? nullptr : &machine,
                                              .with_files = false,
                                              .check_publisher = false});
    }
    const auto next = [&]() -> std::optional<Prospect> {
        std::optional<Offer> offer = search ? search->next() : std::nullopt;
        if (!cached.empty()) {
            offer = std::move(cached.back());
            cached.pop_back();
        }
        if (!offer) {
            return std::nullopt;
        }
        Prospect prospect{*offer, rank_offer(services, *offer, machine)};
        if (chooser != nullptr) {
            chooser->recall(prospect.offer, prospect.candidates);
        }
        return prospect;
    };
    Prospect highest = next().value();
    while (auto lower = highest.best() == nullptr ? next() : std::nullopt) {
        std::stable_partition(lower->candidates.begin(), lower->candidates.end(),
                              [](const Candidate& one) { return one.verdict() == Verdict::yes; });
        if (lower->best() != nullptr && lower->best()->verdict() == Verdict::yes) {
            lower->passed_over = highest.offer.release.to_string();
            return *lower;
        }
    }
    return highest;
}

Strings unmet_dependencies(Services& services, const Build& build, const Machine& machine) {
    constexpr std::size_t most_looked_at = 100;
    std::vector<Requirement> needed = build.needs.kernel_depends;
    Strings unmet;
    for (std::size_t index = 0; index < std::min(needed.size(), most_looked_at); ++index) {
        try {
            const Prospect prospect = find_prospect(services, needed[index], machine, std::nullopt);
            const Release& release = prospect.offer.release;
            if (prospect.best() == nullptr) {
                throw no_build_error(release, prospect.candidates, machine);
            }
            for (const Requirement& next :
                 release.find_build(prospect.best()->variant)->needs.kernel_depends) {
                if (std::find(needed.begin(), needed.end(), next) == needed.end()) {
                    needed.push_back(next);
                }
            }
        } catch (const Error& error) {
            unmet.push_back(
                fmt::format("it needs `{}`, but {}", needed[index].to_string(), error.message()));
        }
    }
    return unmet;
}

}  // namespace khub
