#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "format/kernel_status.hpp"
#include "install/releases/release_reader.hpp"
#include "install/releases/releases.hpp"
#include "install/releases/yanks.hpp"
#include "select/versions.hpp"

namespace khub {
namespace {

constexpr std::size_t max_kernel_redirects = 8;
constexpr std::size_t max_status_bytes = std::size_t{64} << 10;

}  // namespace

class ReleaseSearch::State {
public:
    State(Services& services, Requirement wanted, std::optional<std::string> hub_name,
          Options options)
        : requirement(std::move(wanted)),
          services_(services),
          hub_(services.hub(hub_name)),
          hub_name_(std::move(hub_name)),
          options_(std::move(options)) {
        send_first_requests();
    }

    std::optional<Offer> next() {
        for (;;) {
            if (refs_.valid() && !open()) {
                continue;
            }
            if (waiting_.empty()) {
                return std::nullopt;
            }
            Offer offer{.release = std::move(waiting_.front()), .advisories = advisories_};
            waiting_.pop_front();
            const bool is_main = offer.release.commit == main_commit_;
            auto status = is_main ? PendingStatus() : request_status(offer.release.commit);
            read_builds(hub_, options_, services_.reporter(), offer);
            const auto moved = is_main ? main_redirect_ : read_redirect(status);
            if (moved && !has_offered_) {
                follow(*moved);
            } else if (!moved &&
                       (!offer.release.builds.empty() || (waiting_.empty() && !has_offered_))) {
                // A branch with no builds yet is no release, unless there is nothing else to show.
                has_offered_ = true;
                return offer;
            }
        }
    }

    Requirement requirement;
    std::vector<RepoId> former_ids;
    std::vector<int> versions;

private:
    using PendingStatus = std::future<std::optional<std::string>>;

    PendingStatus request_status(std::string_view revision) {
        return hub_.read_file(requirement.repo, revision, kernel_status_file, max_status_bytes);
    }

    std::optional<Redirect> read_redirect(PendingStatus& status) const {
        const auto text = status.get();
        if (!text) {
            return std::nullopt;
        }
        return Redirect::parse(
            *text, fmt::format("{} of `{}`", kernel_status_file, requirement.repo.to_string()));
    }

    /// All that can be asked before anything is known, in one round trip.
    void send_first_requests() {
        const RepoId& repo = requirement.repo;
        // After a redirect, the former owner's mark must not vouch for the new one.
        trust_mark_ = {};
        refs_ = hub_.refs(repo);
        main_status_ = request_status("main");
        pending_advisories_ = request_advisories(hub_, services_.store(hub_name_), repo);
        // A lock must have the hub's spelling, however the name was typed.
        const bool is_for_lock = options_.with_files && options_.only_for == nullptr;
        if (is_for_lock || to_lower(repo.to_string()) != repo.to_string()) {
            spelling_ = hub_.find_repo(repo);
        }
        if (options_.check_publisher && !services_.trust().allows_publisher(repo) &&
            services_.settings().hub(hub_name_).known_to_user) {
            trust_mark_ = services_.trust_mark(hub_name_, repo.owner());
        }
    }

    /// Reads the first answers. False if the kernel has moved, and the search starts again.
    bool open() {
        HubRefs refs;
        try {
            refs = refs_.get();
        } catch (const Error& error) {
            throw error.code() == Errc::not_found
                ? missing_kernel_error(services_, hub_, requirement.repo, error)
                : error;
        }
        if (const auto info = spelling_.valid() ? spelling_.get() : std::nullopt;
            info && info->id.same_as(requirement.repo)) {
            if (trust_mark_.valid() && info->id.owner() != requirement.repo.owner()) {
                trust_mark_ = services_.trust_mark(hub_name_, info->id.owner());
            }
            requirement.repo = info->id;
        }
        if (options_.check_publisher && !services_.trust().allows_publisher(requirement.repo) &&
            !(trust_mark_.valid() && trust_mark_.get())) {
            throw untrusted_publisher(requirement.repo);
        }
        main_commit_ = refs.commit_of("main").value_or("");
        main_redirect_ = read_redirect(main_status_);
        // A named revision still means this repository, so that old pins keep their meaning.
        if (main_redirect_ && !requirement.revision) {
            follow(*main_redirect_);
            return false;
        }
        advisories_ = pending_advisories_.get();
        queue_releases(refs);
        return true;
    }

    void queue(const std::string& revision, std::string commit) {
        waiting_.push_back(
            {requirement.repo, version_of_branch(revision), revision, std::move(commit)});
    }

    void queue_releases(const HubRefs& refs) {
        versions = refs.versions();
        if (const auto& revision = requirement.revision) {
            const auto commit = is_commit_id(*revision) ? revision : refs.commit_of(*revision);
            queue(*revision, commit ? *commit : hub_.commit_of(requirement.repo, *revision).get());
            return;
        }
        const bool follows_to_main = !former_ids.empty() && !main_commit_.empty();
        if (follows_to_main ||
            (versions.empty() && requirement.versions.is_any() && !main_commit_.empty())) {
            queue("main", main_commit_);
        }
        for (const int version : versions_to_try(versions, requirement.versions)) {
            queue(branch_of_version(version), *refs.commit_of(branch_of_version(version)));
        }
        if (waiting_.empty()) {
            const std::string id = requirement.repo.to_string();
            throw Error(Errc::not_found,
                        fmt::format("`{}` has no version {}", id, requirement.versions.to_string()))
                .with_note(versions.empty()
                               ? "it has no versions"
                               : fmt::format("its versions are {}", fmt::join(versions, ", ")))
                .with_hint(
                    fmt::format("try `{}@{}`", id,
                                versions.empty() ? "rev:main" : std::to_string(versions.front())));
        }
    }

    /// Without a revision a redirect leads to `main`, and to the versions if that has no builds.
    void follow(const Redirect& redirect) {
        services_.reporter().warning(fmt::format("`{}` has moved to `{}`",
                                                 requirement.repo.to_string(),
                                                 redirect.destination.to_string()));
        former_ids.push_back(requirement.repo);
        if (former_ids.size() > max_kernel_redirects) {
            Strings chain;
            for (const RepoId& id : former_ids) {
                add_unique(chain, id.to_string());
            }
            throw Error(Errc::not_found,
                        fmt::format("`{}` redirects in a loop, or more than {} times",
                                    chain.front(), max_kernel_redirects))
                .with_note("through " + join(chain, ", "));
        }
        requirement = {redirect.destination,
                       redirect.revision ? VersionRange() : requirement.versions,
                       redirect.revision};
        waiting_.clear();
        send_first_requests();
    }

    Services& services_;
    const Hub& hub_;
    std::optional<std::string> hub_name_;
    Options options_;

    std::future<HubRefs> refs_;
    PendingStatus main_status_;
    std::future<Advisories> pending_advisories_;
    std::future<std::optional<HubRepoInfo>> spelling_;
    std::shared_future<bool> trust_mark_;

    std::string main_commit_;
    std::optional<Redirect> main_redirect_;
    Advisories advisories_;
    std::deque<Release> waiting_;
    bool has_offered_ = false;
};

ReleaseSearch::ReleaseSearch(Services& services, Requirement requirement,
                             std::optional<std::string> hub_name, Options options)
    : state_(std::make_unique<State>(services, std::move(requirement), std::move(hub_name),
                                     std::move(options))) {}

ReleaseSearch::ReleaseSearch(Services& services, Requirement requirement,
                             std::optional<std::string> hub_name)
    : ReleaseSearch(services, std::move(requirement), std::move(hub_name), Options()) {}

ReleaseSearch::~ReleaseSearch() = default;

std::optional<Offer> ReleaseSearch::next() {
    return state_->next();
}

const std::vector<RepoId>& ReleaseSearch::former_ids() const {
    return state_->former_ids;
}

std::vector<int> ReleaseSearch::versions() const {
    return state_->versions;
}

}  // namespace khub
