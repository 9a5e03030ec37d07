#include "source/hub_source.hpp"

#include <algorithm>

#include "catalog/catalog.hpp"
#include "select/select.hpp"
#include "source/fetcher.hpp"
#include "source/kept_facts.hpp"
#include "source/local_sources.hpp"
#include "source/release_reader.hpp"
#include "source/verification.hpp"

namespace khub {
namespace {

/// The error for a repository that the hub does not show, with a suggestion of a similar name.
Error missing_kernel_error(Services& services, const Hub& hub, const RepoId& repo,
                           const Error& refusal) {
    auto as_model = hub.with_type(HubRepoType::model).find_repo(repo);
    auto of_owner = hub.search("", repo.owner(), 1000);
    auto of_name = hub.search(repo.name());
    // These requests only improve the hint, so ignore failures, as from a hub without search.
    const auto answer_of = [](auto& pending) {
        try {
            return pending.get();
        } catch (const Error&) {
            return decltype(pending.get())();
        }
    };
    if (answer_of(as_model)) {
        return Error(Errc::not_found, fmt::format("`{}` is a model repository on {}, not a kernel",
                                                  repo.to_string(), hub.endpoint()))
            .with_note(
                "kernels were once kept in model repositories, which `kernels` no longer loads "
                "either")
            .with_hint("its publisher can move it with `khub publish`");
    }
    std::map<std::string, std::string> ids_by_name;
    for (auto* pending : {&of_owner, &of_name}) {
        for (const HubRepoInfo& found : answer_of(*pending)) {
            ids_by_name.emplace(found.id.name(), found.id.to_string());
        }
    }
    const auto& aliases = services.catalog().aliases();
    // If the catalog knows this id, it is spelled correctly and only missing from this hub, so do
    // not suggest catalog names.
    if (repo.owner() == default_owner && std::ranges::none_of(aliases, [&repo](const auto& alias) {
            return alias.second.repo.same_as(repo);
        })) {
        for (const auto& [name, alias] : aliases) {
            ids_by_name.emplace(name, name);
        }
    }
    Strings names;
    for (const auto& [name, id] : ids_by_name) {
        names.push_back(name);
    }
    if (const auto match = closest_match(repo.name(), names)) {
        // The name may be right and the kernel private, so keep the hint about giving a token.
        return refusal.with_hint(
            fmt::format("did you mean `{}`?{}", ids_by_name.at(*match),
                        refusal.hint().empty() ? "" : " Otherwise " + refusal.hint()));
    }
    return refusal.hint().empty()
               ? refusal.with_hint(fmt::format("run `khub search {}`", repo.name()))
               : refusal;
}

ReleasePtr unread(const RepoId& repo, const std::string& revision, const std::string& commit) {
    return std::make_shared<KnownRelease>(
        KnownRelease{{repo, version_of_branch(revision), revision, commit}, Detail::none});
}

void warn_of_move(Reporter& reporter, const RepoId& repo, const Redirect& redirect) {
    reporter.warning(
        fmt::format("`{}` has moved to `{}`", repo.to_string(), redirect.destination.to_string()));
}

std::optional<Redirect> read_redirect(const RepoId& repo, const std::optional<std::string>& text) {
    const std::string origin = fmt::format("{} of `{}`", kernel_status_file, repo.to_string());
    return text ? std::optional(Redirect::parse(*text, origin)) : std::nullopt;
}

}  // namespace

/// The listing of one build's files, which may be requested before the build is finally chosen.
class HubSource::FileListing {
public:
    using Take = std::function<void(const std::vector<RepoFile>&)>;

    FileListing(const Hub& hub, const BuildKey& key) {
        const std::string folder = "build/" + key.variant;
        tree_ = hub.tree(key.repo, key.commit, folder, true, [this, folder](const HubTree& page) {
            take_(files_below(page.files, folder));
        });
    }

    /// Hands each page to `take` as it comes. Paths are relative to the build.
    void read(Take take) {
        take_ = std::move(take);
        tree_.get();
    }

private:
    Take take_;
    std::future<HubTree> tree_;
};

HubSource::HubSource(Services& services, HubSetting setting)
    : Source(setting.endpoint,
             Store(services.settings().cache_root_for(setting), services.reporter())),
      services_(services),
      setting_(std::move(setting)) {}

HubSource::~HubSource() = default;

const Hub& HubSource::hub() {
    HttpClient& client = services_.http();
    const std::scoped_lock lock(mutex_);
    if (!hub_) {
        const TokenSetting token = services_.settings().token_for(setting_);
        if (token.value.empty() && !token.source.empty()) {
            services_.reporter().warning(token.source);
        }
        hub_.emplace(client, setting_.endpoint,
                     std::make_shared<HubToken>(token, setting_.endpoint, client.options(),
                                                services_.reporter()));
    }
    return *hub_;
}

std::shared_future<bool> HubSource::publisher_mark(const std::string& owner) {
    const Hub& client = hub();
    const std::scoped_lock lock(mutex_);
    std::shared_future<bool>& mark = marks_[owner];
    if (!mark.valid()) {
        mark = setting_.known_to_user ? client.is_trusted(owner)
                                      : std::async(std::launch::deferred, [] { return false; });
    }
    return mark;
}

std::future<Advisories> HubSource::request_advisories(const RepoId& repo) {
    auto pending = hub().read_file(repo, advisories_branch, advisories_file, max_advisories_bytes);
    const std::scoped_lock lock(mutex_);
    yanks_.try_emplace(repo);
    return std::async(std::launch::deferred, [this, repo, answer = std::move(pending)]() mutable {
        const auto text = answer.get();
        Advisories advisories;
        try {
            if (text) {
                advisories = Advisories::parse(
                    *text, fmt::format("{} of `{}`", advisories_file, repo.to_string()));
            }
        } catch (const Error& error) {
            services_.reporter().warning("new yanks are not known: " + error.message());
            return cached_advisories(store(), repo);
        }
        keep_advisories(store(), repo, advisories, endpoint());
        return advisories;
    });
}

Listing HubSource::list(const Requirement& requirement, Detail detail) {
    // Send all the independent requests first, so that they share one round trip.
    Listing listing{requirement.repo};
    RepoId& repo = listing.repo;
    const bool needs_mark = !services_.trust().allows_publisher(repo);
    auto pending_refs = hub().refs(repo);
    auto status = hub().read_file(repo, "main", kernel_status_file, max_status_bytes);
    auto advisories = request_advisories(repo);
    // A lock must use the hub's capitalization, however the user typed the name.
    auto spelling = detail == Detail::everything || to_lower(repo.to_string()) != repo.to_string()
                        ? hub().find_repo(repo)
                        : std::future<std::optional<HubRepoInfo>>();
    if (needs_mark) {
        publisher_mark(repo.owner());
    }

    HubRefs refs;
    try {
        refs = pending_refs.get();
    } catch (const Error& error) {
        throw error.code() == Errc::not_found ? missing_kernel_error(services_, hub(), repo, error)
                                              : error;
    }
    if (const auto info = spelling.valid() ? spelling.get() : std::nullopt;
        info && info->id.same_as(repo) && info->id != repo) {
        repo = info->id;
        advisories = request_advisories(repo);
    }
    if (needs_mark) {
        listing.publisher_is_vouched_for = publisher_mark(repo.owner()).get();
        if (is_folder(store().repo_folder(repo))) {
            keep_publisher_mark(store(), repo, listing.publisher_is_vouched_for);
        }
    }
    const std::string main_commit = refs.commit_of("main").value_or("");
    const auto redirect = read_redirect(repo, status.get());
    {
        const std::scoped_lock lock(mutex_);
        mains_[repo] = {main_commit, redirect};
        for (const HubRef& branch : refs.branches) {
            if (!branch.variants.empty()) {
                variants_[{repo, branch.commit}] = branch.variants;
            }
        }
    }
    // A requirement with an explicit revision ignores the redirect, so that old pins keep their
    // meaning.
    if (redirect && !requirement.revision) {
        warn_of_move(services_.reporter(), repo, *redirect);
        listing.redirect = redirect;
        return listing;
    }
    listing.advisories = advisories.get();
    {
        const std::scoped_lock lock(mutex_);
        yanks_[repo] = listing.advisories;
    }
    listing.versions = refs.versions();
    if (const auto& revision = requirement.revision) {
        const auto commit = is_commit_id(*revision) ? revision : refs.commit_of(*revision);
        listing.releases = {
            unread(repo, *revision, commit ? *commit : hub().commit_of(repo, *revision).get())};
        return listing;
    }
    listing.main = main_commit.empty() ? nullptr : unread(repo, "main", main_commit);
    if (listing.main && listing.versions->empty() && requirement.versions.is_any()) {
        listing.releases = {std::exchange(listing.main, nullptr)};
    }
    for (const int version : versions_to_try(*listing.versions, requirement.versions)) {
        const std::string branch = branch_of_version(version);
        listing.releases.push_back(unread(repo, branch, *refs.commit_of(branch)));
    }
    return listing;
}

KnownRelease HubSource::read(const Release& release, const Reading& reading) {
    KnownRelease known{release, reading.detail};
    std::unique_lock lock(mutex_);
    const auto [main_commit, main_redirect] = mains_[release.repo];
    const Advisories yanks = yanks_[release.repo];
    known.release.builds.clear();
    for (const std::string& variant : variants_[{release.repo, release.commit}]) {
        known.release.builds.push_back({.variant = variant});
    }
    lock.unlock();
    const auto list_early = [&](const std::string& variant) {
        const BuildKey key{release.repo, release.commit, variant};
        if (const auto receipt = store().find(key); !receipt || receipt->hub != endpoint()) {
            auto listing = std::make_unique<FileListing>(hub(), key);
            const std::scoped_lock guard(mutex_);
            early_listings_[key] = std::move(listing);
        }
    };
    const bool with_status = release.commit != main_commit;
    const auto status =
        read_release({services_, hub(), store(), yanks, reading, with_status, list_early}, known);
    known.redirect = with_status ? read_redirect(release.repo, status) : main_redirect;
    if (known.redirect) {
        warn_of_move(services_.reporter(), release.repo, *known.redirect);
    }
    return known;
}

std::unique_ptr<HubSource::FileListing> HubSource::list_files_of(const BuildKey& key) {
    const Hub& client = hub();
    const std::scoped_lock lock(mutex_);
    auto early = early_listings_.extract(key);
    return early ? std::move(early.mapped()) : std::make_unique<FileListing>(client, key);
}

void HubSource::identify(Release& release, Build& build) {
    // Trust a receipt only if it came from this hub. Another hub or a bundle may have different
    // files under the same commit.
    const BuildKey key{release.repo, release.commit, build.variant};
    if (const auto receipt = store().find(key); receipt && receipt->hub == endpoint()) {
        build.files = receipt->build.files;
    } else {
        list_files_of(key)->read([&build](const std::vector<RepoFile>& files) {
            build.files.insert(build.files.end(), files.begin(), files.end());
        });
    }
    build.files_hash = files_hash(build.files);
}

void HubSource::supply(const Release& release, const Build& build,
                       const std::optional<std::string>& metadata, Staging& staging) {
    if (services_.settings().offline()) {
        return add_files(release, build, metadata, staging);
    }
    // We are contacting the hub anyway, so also refresh the yanks, which a pinned kernel would
    // otherwise never see, and cache the publisher's mark for offline runs.
    std::unique_lock lock(mutex_);
    const bool knows_yanks = yanks_.contains(release.repo);
    lock.unlock();
    auto advisories = knows_yanks ? std::future<Advisories>() : request_advisories(release.repo);
    const auto mark = publisher_mark(release.repo.owner());
    add_files(release, build, metadata, staging);
    try {
        keep_publisher_mark(store(), release.repo, mark.get());
    } catch (const Error& error) {
        services_.reporter().detail("the publisher's mark is not known: " + error.message());
        if (store().receipts(release.repo).empty()) {
            keep_publisher_mark(store(), release.repo, false);
        }
    }
    try {
        if (advisories.valid()) {
            advisories.get();
        }
    } catch (const Error& error) {
        // Advisories never block a pinned build, so failing to read them is only a warning.
        services_.reporter().warning("new yanks are not known: " + error.message());
    }
}

void HubSource::add_files(const Release& release, const Build& build,
                          const std::optional<std::string>& metadata, Staging& staging) {
    const BuildKey key{release.repo, release.commit, build.variant};
    Build listed{.variant = build.variant, .metadata_sha256 = build.metadata_sha256};
    const auto take = [&](const std::vector<RepoFile>& files) {
        for (const RepoFile& file : files) {
            if (metadata && file.path == metadata_file) {
                try {
                    staging.add_bytes(file, *metadata);
                } catch (const Error&) {
                    forget_release(endpoint(), release);
                    throw;
                }
            }
            listed.files.push_back(file);
        }
        staging.add_supplied(Fetcher::from(hub()), files);
    };
    const auto unverified = services_.settings().offline() && build.files.empty()
                                ? unverified_files(store(), key)
                                : std::vector<RepoFile>();
    if (!build.files.empty()) {
        take(build.files);
    } else if (!unverified.empty() && files_hash(unverified) == build.files_hash) {
        take(unverified);
    } else {
        list_files_of(key)->read(take);
    }
    if (listed.files.empty()) {
        throw Error(Errc::not_found,
                    fmt::format("{} has no files on {}", describe(release, build), endpoint()));
    }
    // The verifier checks this again later. Checking now avoids waiting for a download of the wrong
    // files.
    listed.files_hash = files_hash(listed.files);
    require_expected_hashes(release, build, listed);
}

}  // namespace khub
