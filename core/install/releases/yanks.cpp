#include "install/releases/yanks.hpp"

#include <fmt/format.h>
#include "hub/hub.hpp"
#include "store/store.hpp"

namespace khub {

std::future<Advisories> request_advisories(const Hub& hub, const Store& store, const RepoId& repo) {
    return std::async(std::launch::deferred, [pending = hub.read_file(repo, advisories_branch,
                                                                      advisories_file,
                                                                      max_advisories_bytes),
                                              repo, &store]() mutable {
        const auto text = pending.get();
        try {
            return text ? Advisories::parse(
                              *text, fmt::format("{} of `{}`", advisories_file, repo.to_string()))
                        : Advisories();
        } catch (const Error& error) {
            store.reporter().warning(fmt::format("new yanks are not known: {}", error.message()));
            return cached_advisories(store, repo);
        }
    });
}

Advisories fetch_advisories(Services& services, const RepoId& repo,
                            const std::optional<std::string>& hub_name) {
    Advisories advisories =
        request_advisories(services.hub(hub_name), services.store(hub_name), repo).get();
    keep_advisories(services.store(hub_name), repo, advisories);
    return advisories;
}

void keep_advisories(const Store& store, const RepoId& repo, const Advisories& advisories) {
    if (!advisories.yanks.empty() || store.read_side_file(repo, advisories_file)) {
        store.write_side_file(repo, advisories_file, advisories.to_text());
    }
}

void keep_advisories_if_given(const Store& store, const RepoId& repo,
                              std::future<Advisories> answer) {
    try {
        keep_advisories(store, repo, answer.get());
    } catch (const Error& error) {
        store.reporter().warning(fmt::format("new yanks are not known: {}", error.message()));
    }
}

Advisories cached_advisories(const Store& store, const RepoId& repo) {
    const auto text = store.read_side_file(repo, advisories_file);
    try {
        return text ? Advisories::parse(*text, fmt::format("the cached {} of `{}`", advisories_file,
                                                           repo.to_string()))
                    : Advisories();
    } catch (const Error& error) {
        store.reporter().warning(fmt::format("yanks are not known: {}", error.message()));
        return {};
    }
}

void warn_of_known_yank(const Store& store, const Release& release, const Build& build) {
    const Advisories advisories = cached_advisories(store, release.repo);
    if (const Yank* yank = advisories.find(release.commit, build)) {
        store.reporter().warning(fmt::format("`{}` ({}) is {}", release.to_string(), build.variant,
                                             yank->describe(release.repo)));
    }
}

}  // namespace khub
