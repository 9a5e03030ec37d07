#include "wheel/wheel_search.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "wheel/source_reader.hpp"

namespace khub {
namespace {

constexpr std::size_t most_sources_at_once = 16;
constexpr int highest_toolkit_minor = 9;

void add_makers_place(const WheelPlace& place, const WheelStack& stack,
                      std::vector<WheelSource>& sources) {
    const bool names_toolkit = contains(place.url, "{major}") || contains(place.url, "{minor}");
    if ((!place.backend.empty() && place.backend != stack.backend) ||
        (names_toolkit && !stack.toolkit) ||
        (contains(place.url, "{torch}") && stack.torches.empty())) {
        return;
    }
    const Version toolkit = stack.toolkit.value_or(Version());
    const std::string url = replace_all(
        replace_all(place.url, "{major}", std::to_string(toolkit.major())), "{torch}",
        stack.torches.empty() ? "" : minor_release_of(stack.torches.front()).to_string());
    const bool asks_all = place.any_minor && contains(url, "{minor}");
    const int last = std::max(toolkit.minor(), asks_all ? highest_toolkit_minor : 0);
    for (int minor = asks_all ? 0 : toolkit.minor(); minor <= last; ++minor) {
        sources.push_back(WheelSource::parse(place.kind, WheelSource::Role::catalog,
                                             replace_all(url, "{minor}", std::to_string(minor)),
                                             {}));
        if (contains(url, "{minor}")) {
            sources.back().label = {stack.backend, toolkit.major(), minor};
        }
    }
}

std::vector<WheelSource> default_wheel_sources(InstallerSettings& installers,
                                               const std::string& project,
                                               const WheelMakers& makers, const WheelStack& stack) {
    InstallerSources found = installers.sources_for(project);
    for (const WheelPlace& place : found.has_no_index ? std::vector<WheelPlace>() : makers.places) {
        add_makers_place(place, stack, found.sources);
    }
    return std::move(found.sources);
}

struct SourceOutcome {
    SourceOffer offer;
    std::optional<Error> failure;
};

SourceOutcome try_source(HttpClient& http, const WheelSource& source, const std::string& project) {
    try {
        return {read_source(http, source, project)};
    } catch (const Error& error) {
        return {{}, error};
    }
}

}  // namespace

WheelSearch WheelSearch::run(HttpClient& http, InstallerSettings& installers,
                             std::vector<WheelSource> named, const std::string& project,
                             const WheelMakers& makers, const WheelStack& stack) {
    WheelSearch search{named.empty() ? default_wheel_sources(installers, project, makers, stack)
                                     : std::move(named)};
    std::vector<SourceOutcome> outcomes(search.sources.size());
    // Indexes with `yields_to_earlier` are asked one at a time, so that a later index never learns
    // the name of a private project.
    std::vector<std::vector<std::size_t>> turns(1);
    for (std::size_t index = 0; index < search.sources.size(); ++index) {
        (search.sources[index].yields_to_earlier ? turns.front() : turns.emplace_back())
            .push_back(index);
    }
    parallel_for(turns.size(), most_sources_at_once, [&](std::size_t turn) {
        for (const std::size_t index : turns[turn]) {
            outcomes[index] = try_source(http, search.sources[index], project);
            if (outcomes[index].offer.has_project || outcomes[index].failure) {
                break;
            }
        }
    });

    for (std::size_t index = 0; index < outcomes.size(); ++index) {
        WheelSource& source = search.sources[index];
        SourceOutcome& outcome = outcomes[index];
        if (source.role == WheelSource::Role::user && !source.login && outcome.failure &&
            outcome.failure->code() == Errc::unauthorized &&
            (source.login = installers.login_for(source, project))) {
            outcome = try_source(http, source, project);
        }
        if (outcome.failure) {
            // Skipping a failed private index could install a stranger's project of the same name.
            if (source.role != WheelSource::Role::catalog &&
                outcome.failure->code() != Errc::offline) {
                throw Error(*outcome.failure);
            }
            search.failures.push_back(*outcome.failure);
        }
        search.is_listed |= outcome.offer.has_project && source.kind == WheelSource::Kind::index;
        for (ListedWheel& wheel : outcome.offer.wheels) {
            search.wheels.push_back({std::move(wheel), &source});
        }
    }
    return search;
}

}  // namespace khub
