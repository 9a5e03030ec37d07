#include "mirror/mirror.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "common/refusal.hpp"
#include "http/url.hpp"
#include "model/search.hpp"

namespace khub::registry {
namespace {

using namespace std::chrono_literals;

constexpr Timestamp longest_rest = 30'000;
constexpr Timestamp absence_lifetime = 3'600'000;
constexpr std::size_t max_overview_bytes = std::size_t{1} << 20;

HttpOptions http_options(int retries) {
    auto options = hub_http_options();
    options.user_agent = fmt::format("khub-registry/{}", khub_version());
    // Clients time out after ten seconds, so give up on upstream early enough to serve the local
    // copy.
    options.timeout = 4s;
    options.max_wait = 2s;
    options.retries = retries;
    return options;
}

/// A unique key for `Mirror::ask`, for work whose result goes to one caller and so cannot be
/// shared.
std::string unshared() {
    return random_hex(16);
}

/// The part of upstream's description that is passed on.
Value kept_members(const Value& info) {
    Value kept = Value::object();
    for (const auto* name : {"private", "gated", "trustedPublisher", "supportedDriverFamilies",
                             "createdAt", "lastModified", "hashAlgorithm"}) {
        if (const auto* member = info.find(name)) {
            kept.set(name, *member);
        }
    }
    return kept;
}

/// Whether the hub itself, rather than a proxy in front of it, denies access to the repository.
bool is_withheld(const Hub& hub, const HttpResponse& response) {
    const auto code = response.header("x-error-code");
    return code == "RepoNotFound" || code == "GatedRepo" ||
           (response.status == 401 && !hub.has_token()) ||
           (response.status == 403 && response.header("x-error-message"));
}

}  // namespace

Mirror::Mirror(const MirrorOptions& options, Storage& storage, Compressor& compressor, Repos& repos,
               History& history, Metrics& metrics)
    : refresh_(options.refresh.count()),
      storage_(storage),
      repos_(repos),
      history_(history),
      metrics_(metrics),
      client_(http_options(1), silent_),
      file_client_(http_options(3), silent_),
      hub_(client_, options.upstream, options.token),
      downloads_(storage, compressor, file_client_, metrics) {
    const auto url = Url::parse(options.upstream);
    if (!options.token.empty() && !url.is_https() && !url.is_loopback()) {
        throw Error(Errc::usage, "the upstream token would travel over plain HTTP")
            .with_hint("give an `https://` upstream, or unset KHUB_UPSTREAM_TOKEN");
    }
}

Hub Mirror::hub_for(const std::string& type) const {
    return hub_.with_type(type == "kernel" ? HubRepoType::kernel : HubRepoType::model);
}

bool Mirror::is_fresh(Timestamp checked_at) const {
    return std::abs(now() - checked_at) < refresh_;
}

// The key includes the current refresh period, so that a cached "not found" expires when the period
// ends.
std::string Mirror::absence_key(const RepoName& name) const {
    return fmt::format("{} {} {}", name.type, name.key(), now() / std::max<Timestamp>(refresh_, 1));
}

bool Mirror::is_restricted(const Value& info) const {
    const auto* is_private = info.find("private");
    const auto* gated = info.find("gated");
    // If the mirror has a token, treat a repository as private unless upstream says that it is
    // public.
    return (is_private == nullptr ? hub_.has_token() : *is_private != Value(false)) ||
           (gated != nullptr && *gated != Value(false));
}

void Mirror::ask(const std::string& key, bool has_copy, const std::function<void()>& work) {
    if (has_copy && now() < resting_until_) {
        return;
    }
    try {
        flights_.run(key, [&] {
            try {
                work();
            } catch (const Error& error) {
                ++metrics_.upstream_failures;
                log_line("error: upstream: " + error.message());
                if (error.code() == Errc::network) {
                    resting_until_ = now() + std::min(refresh_, longest_rest);
                }
                throw;
            }
        });
    } catch (const Error& error) {
        if (has_copy) {
            return;
        }
        if (error.code() == Errc::io) {
            throw;
        }
        throw Refusal(502, "the mirror has no copy of this, and cannot get one from upstream");
    }
}

std::shared_ptr<const Repo> Mirror::find_repo(const RepoName& name) {
    auto& database = storage_.database();
    const auto is_settled = [&](const std::shared_ptr<const Repo>& repo) {
        return repo ? !repo->is_mirrored() || is_fresh(repo->checked_at)
                    : (refresh_ != 0 && absent_.find(absence_key(name))) ||
                          is_local_namespace(database, name.id.owner());
    };
    auto repo = repos_.find(database, name);
    if (is_settled(repo)) {
        return repo;
    }
    ask("repo " + name.type + name.key(), repo != nullptr, [&] {
        if (!is_settled(repos_.find(database, name))) {
            refresh_repo(name);
        }
    });
    return repos_.find(database, name);
}

void Mirror::refresh_repo(const RepoName& name) {
    const auto hub = hub_for(name.type);
    auto refs = hub.refs(name.id);
    const auto response = client_.send(hub.request("GET", hub.api_url(name.id))).get();
    if (is_withheld(hub, response) ||
        (response.status == 404 && !repos_.find(storage_.database(), name))) {
        hide_repo(name);
        return;
    }
    if (!response.ok()) {
        throw hub.error_for(response, fmt::format("`{}`", name.id.to_string()));
    }
    const auto info = parse_hub_json(response);
    const auto spelled = info.optional_string("id").value_or("");
    try {
        save_repo({name.type, to_lower(spelled) == name.key() ? RepoId::parse(spelled) : name.id},
                  kept_members(info), refs.get());
    } catch (const Error&) {
        // Even if saving fails, a repository that became restricted upstream must not stay public
        // here.
        if (!is_restricted(info)) {
            throw;
        }
        hide_repo(name);
    }
}

void Mirror::save_repo(const RepoName& name, const Value& info, const HubRefs& refs) {
    decltype(Repo::refs) wanted;
    for (const auto& branch : refs.branches) {
        wanted.emplace(std::string(branch_prefix) + branch.name, branch.commit);
    }
    for (const auto& tag : refs.tags) {
        wanted.emplace(std::string(tag_prefix) + tag.name, tag.commit);
    }
    storage_.database().write([&](Sql& sql) {
        if (is_local_namespace(sql, name.id.owner())) {
            return;
        }
        const auto known = repos_.find(sql, name);
        const auto repo = known ? *known : Repo{insert_repo(sql, name, true)};
        auto changes = wanted;
        for (const auto& [ref, commit] : repo.refs) {
            // A ref that upstream no longer has gets "", which deletes it.
            if (changes[ref] == commit) {
                changes.erase(ref);
            }
        }
        if (!changes.empty()) {
            set_refs(sql, repo.id, changes);
        }
        sql.query(
            "UPDATE repos SET upstream_info = $1, private = $2, checked_at = $3, "
            "generation = generation + 1 WHERE id = $4",
            {to_json(info), is_restricted(info), now(), repo.id});
    });
}

// Upstream answers the same for deleted and private repositories. The copy is made private rather
// than deleted, so that locks keep working for clients with a token.
void Mirror::hide_repo(const RepoName& name) {
    const auto repo = repos_.find(storage_.database(), name);
    if (!repo) {
        absent_.add(absence_key(name), true, 0);
        return;
    }
    storage_.database().write([&](Sql& sql) {
        sql.query(
            "UPDATE repos SET private = 1, checked_at = $1, generation = generation + 1 "
            "WHERE id = $2 AND upstream_info <> ''",
            {now(), repo->id});
    });
}

std::shared_ptr<const Snapshot> Mirror::snapshot(const Repo& repo, const std::string& revision) {
    auto& database = storage_.database();
    if (auto known = history_.find(database, repo, revision)) {
        return known;
    }
    const auto ref = repo.find_ref(revision);
    auto commit = ref ? repo.refs.at(*ref) : revision;
    if (!ref && !is_hex(revision, revision.size()) && !revision.starts_with(pull_request_prefix)) {
        refuse_unknown_revision(repo, revision);
    }
    const auto or_unknown = [&](const std::function<void()>& work) {
        try {
            work();
        } catch (const Error& error) {
            if (error.code() == Errc::not_found) {
                refuse_unknown_revision(repo, revision);
            }
            throw;
        }
    };
    if (!is_commit_id(commit)) {
        ask(unshared(), false, [&] {
            or_unknown(
                [&] { commit = hub_for(repo.name.type).commit_of(repo.name.id, revision).get(); });
        });
    }
    ask("commit " + repo.id + commit, false,
        [&] { or_unknown([&] { fetch_commit(repo, commit); }); });
    return history_.at(database, repo, commit);
}

void Mirror::fetch_commit(const Repo& repo, const std::string& commit) {
    if (history_.find(storage_.database(), repo, commit)) {
        return;
    }
    Files files;
    for (const auto& file :
         hub_for(repo.name.type).tree(repo.name.id, commit, "", true).get().files) {
        require_valid_path(file.path);
        files.emplace(file.path, file);
    }
    const Tree tree(files);
    storage_.database().write([&](Sql& sql) {
        load_repo(sql, repo.id);
        insert_commit(sql, repo.id, {.id = commit, .title = "Mirrored", .author = "upstream"},
                      tree);
        mark_for_indexing(sql, repo.id);
    });
}

std::shared_ptr<Download> Mirror::download(const Repo& repo, const std::string& commit,
                                           const RepoFile& file) {
    const auto hub = hub_for(repo.name.type);
    return downloads_.join(repo.id, file,
                           hub.request("GET", hub.file_url(repo.name.id, commit, file.path)));
}

std::string Mirror::overview(const std::string& owner) {
    auto& database = storage_.database();
    const auto key = to_lower(owner);
    const auto look = [&] {
        return database.query(
            "SELECT overview, checked_at FROM upstream_namespaces WHERE owner_key = $1", {key});
    };
    const auto is_settled = [&](const Rows& rows) {
        return !rows.empty() && is_fresh(rows[0][1].integer());
    };
    auto rows = look();
    if (is_settled(rows)) {
        return rows[0][0].text;
    }
    ask("namespace " + key, !rows.empty(), [&] {
        if (is_settled(look())) {
            return;
        }
        auto request = hub_.request("GET", fmt::format("{}/api/organizations/{}/overview",
                                                       hub_.endpoint(), percent_encode(owner)));
        request.max_bytes = max_overview_bytes;
        const auto response = client_.send(std::move(request)).get();
        const auto subject = fmt::format("`{}`", owner);
        if (!response.ok() && hub_.error_for(response, subject).code() != Errc::not_found) {
            throw hub_.error_for(response, subject);
        }
        const Value overview = response.ok() ? parse_hub_json(response) : Value();
        if (response.ok() && !overview.is_object()) {
            throw Error(Errc::network,
                        fmt::format("upstream's overview of {} is malformed", subject));
        }
        const auto text = response.ok() ? to_json(overview) : "";
        database.write([&](Sql& sql) {
            sql.query(
                "INSERT INTO upstream_namespaces VALUES ($1, $2, $3) ON CONFLICT (owner_key) "
                "DO UPDATE SET overview = excluded.overview, checked_at = excluded.checked_at",
                {key, text, now()});
            // Anyone can ask for any name, so delete old rows for unknown names to keep the table
            // small.
            sql.query(
                "DELETE FROM upstream_namespaces WHERE overview = '' AND checked_at < $1 "
                "AND owner_key NOT IN (SELECT owner_key FROM repos)",
                {now() - std::max(refresh_, absence_lifetime)});
        });
    });
    rows = look();
    return rows.empty() ? "" : rows[0][0].text;
}

std::vector<HubRepoInfo> Mirror::search(const std::string& type, const std::string& words,
                                        const std::string& owner, std::size_t limit) {
    std::vector<HubRepoInfo> found;
    ask(unshared(), true, [&] { found = hub_for(type).search(words, owner, limit).get(); });
    return found;
}

std::optional<HttpResponse> Mirror::commits(const Repo& repo, const std::string& commit,
                                            std::size_t page, std::size_t limit) {
    const auto hub = hub_for(repo.name.type);
    const auto url =
        fmt::format("{}/commits/{}?p={}&limit={}", hub.api_url(repo.name.id), commit, page, limit);
    std::optional<HttpResponse> answer;
    ask(unshared(), true, [&] {
        auto response = client_.send(hub.request("GET", url)).get();
        if (!response.ok()) {
            throw hub.error_for(response, fmt::format("`{}`", repo.name.id.to_string()));
        }
        response.body = to_json(parse_hub_json(response));
        answer = std::move(response);
    });
    return answer;
}

}  // namespace khub::registry
