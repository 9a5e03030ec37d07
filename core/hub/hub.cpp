#include "hub/hub.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "format/fields.hpp"
#include "http/url.hpp"
#include "hub/answers.hpp"

namespace khub {
namespace {

constexpr std::size_t largest_search_page = 1000;

std::string_view api_name(HubRepoType type) {
    return type == HubRepoType::kernel ? "kernels" : "models";
}

std::string subject_of(const RepoId& repo) {
    return fmt::format("`{}`", repo.to_string());
}

std::string subject_of(const RepoId& repo, std::string_view revision) {
    return fmt::format("`{}` at `{}`", repo.to_string(), revision);
}

/// Sends the request now. `read` later gets the hub and the response, on the thread that calls
/// `get()`.
template <typename Read>
auto ask(const Hub& hub, HttpRequest request, const Read& read) {
    return std::async(std::launch::deferred, [hub, answer = hub.client().send(std::move(request)),
                                              read]() mutable { return read(hub, answer.get()); });
}

/// Passes a 2xx response's JSON to `read`. An error from `read` is reported as the hub's fault, not
/// the user's.
template <typename Read>
auto read_json(const Hub& hub, const HttpResponse& response, std::string_view subject, Read read) {
    if (!response.ok()) {
        throw hub.error_for(response, subject);
    }
    hub.note_extensions(response);
    const Value answer = parse_hub_json(response);
    try {
        return read(answer);
    } catch (const Error& error) {
        throw error.with_code(Errc::integrity)
            .with_context(fmt::format("the hub's answer about {} is not acceptable", subject));
    }
}

template <typename Read>
auto ask_json(const Hub& hub, std::string url, const std::string& subject, Read read) {
    return ask(hub, hub.request("GET", std::move(url)),
               [subject, read](const Hub& asked, const HttpResponse& response) {
                   return read_json(asked, response, subject, read);
               });
}

HubTree collect_tree(const Hub& hub, Pages& pages, const std::string& folder,
                     const std::string& subject,
                     const std::function<void(const HubTree&)>& on_page) {
    HubTree tree;
    std::unordered_set<std::string> paths;
    while (const auto response = pages.next()) {
        if (paths.empty() && tree.folders.empty() &&
            response->header("x-error-code") == "EntryNotFound") {
            break;
        }
        const HubTree page = read_json(hub, *response, subject, [&](const Value& answer) {
            HubTree entries = read_tree_page(answer, folder);
            for (const RepoFile& file : entries.files) {
                if (!paths.insert(file.path).second) {
                    throw answer.error(fmt::format("`{}` is listed twice", file.path));
                }
            }
            return entries;
        });
        if (on_page) {
            on_page(page);
        }
        tree.files.insert(tree.files.end(), page.files.begin(), page.files.end());
        tree.folders.insert(tree.folders.end(), page.folders.begin(), page.folders.end());
    }
    return tree;
}

}  // namespace

std::optional<std::string> HubRefs::commit_of(std::string_view name) const {
    for (const auto* refs : {&branches, &tags}) {
        for (const HubRef& ref : *refs) {
            if (ref.name == name) {
                return ref.commit;
            }
        }
    }
    return std::nullopt;
}

std::vector<int> HubRefs::versions() const {
    std::vector<int> found;
    for (const HubRef& branch : branches) {
        if (const auto version = version_of_branch(branch.name)) {
            found.push_back(*version);
        }
    }
    std::sort(found.rbegin(), found.rend());
    return found;
}

Hub::Hub(HttpClient& client, std::string_view endpoint, std::string token, HubRepoType type)
    : Hub(client, endpoint, std::make_shared<HubToken>(std::move(token))) {
    type_ = type;
}

Hub::Hub(HttpClient& client, std::string_view endpoint, std::shared_ptr<HubToken> token)
    : client_(&client), token_(std::move(token)) {
    const Url url = Url::parse(endpoint);
    origin_ = url.origin();
    endpoint_ = url.as_base();
}

Hub Hub::with_type(HubRepoType type) const {
    Hub copy = *this;
    copy.type_ = type;
    return copy;
}

std::string Hub::api_url(const RepoId& repo) const {
    return fmt::format("{}/api/{}/{}", endpoint_, api_name(type_), repo.to_string());
}

std::string Hub::web_url(const RepoId& repo) const {
    return fmt::format("{}/{}{}", endpoint_, type_ == HubRepoType::kernel ? "kernels/" : "",
                       repo.to_string());
}

std::string Hub::file_url(const RepoId& repo, std::string_view revision,
                          std::string_view path) const {
    require_safe_relative_path(path, repo.to_string());
    return fmt::format("{}/resolve/{}/{}", web_url(repo), percent_encode(revision),
                       percent_encode(path, "/"));
}

HttpRequest Hub::request(std::string method, std::string url) const {
    HttpRequest request{
        .method = std::move(method), .url = std::move(url), .token_origin = origin_};
    token_->authorize(request, request.method == "GET" || request.method == "HEAD");
    return request;
}

HttpRequest Hub::pack_request(const RepoId& repo, std::string_view revision, const Strings& paths,
                              PackReader::Take take) const {
    // This POST only reads, so it gets a GET's token handling and timeout.
    HttpRequest post =
        request("GET", fmt::format("{}/pack/{}", api_url(repo), percent_encode(revision)));
    post.method = "POST";
    post.timeout = client_->options().timeout;
    post.headers.emplace_back("Content-Type", "application/json");
    post.body = to_json(Value::object({{"paths", paths}}));
    post.max_bytes = 2 * max_pack_content_bytes;
    post.on_body = [reader = std::make_shared<PackReader>(paths.size(), std::move(take))](
                       std::string_view bytes) { reader->feed(bytes); };
    return post;
}

void Hub::note_extensions(const HttpResponse& response) const {
    if (response.header(extensions_header) == extensions_version) {
        *has_extensions_ = true;
    }
}

Error Hub::error_for(const HttpResponse& response, std::string_view subject) const {
    const std::string code = response.header("x-error-code").value_or("");
    const std::string words = hub_error_text(response);
    const std::string login = fmt::format("`khub auth login --hub {}`", shell_quote(endpoint_));
    const auto with_words = [&](Errc kind, const std::string& message) {
        const Error error(kind, message);
        return words.empty() ? error : error.with_note("the hub says: " + words);
    };
    const auto url = Url::try_parse(response.url);
    const std::string answerer = url ? url->origin() : origin_;
    const bool is_refusal =
        answerer == origin_ && (response.status == 401 || response.status == 403);

    if (const std::string hint = lasting_refusal_hint(response); !hint.empty()) {
        return with_words(is_refusal ? Errc::unauthorized : Errc::network,
                          fmt::format("{} does not serve {}", endpoint_, subject))
            .with_hint(hint);
    }
    if (code == "GatedRepo") {
        return with_words(Errc::unauthorized, fmt::format("{} is gated on {}", subject, endpoint_))
            .with_hint("ask for access on the hub, then give a token with " + login);
    }
    if (is_refusal && response.status == 401 && !has_token()) {
        return Error(Errc::not_found,
                     fmt::format("{} does not exist on {}, or is private", subject, endpoint_))
            .with_hint("check the name; if it is private, give a token with " + login);
    }
    if (const std::string remedy = token_->remedy();
        is_refusal && response.status == 401 && !remedy.empty()) {
        return with_words(Errc::unauthorized, fmt::format("{} refuses the token", endpoint_))
            .with_note(fmt::format("without one, {} cannot be read", subject))
            .with_hint(fmt::format("{}; or give khub a token with {}", remedy, login));
    }
    if (is_refusal && response.status == 401 && code == "RepoNotFound") {
        return Error(Errc::unauthorized, fmt::format("{} refuses the token", endpoint_))
            .with_note(fmt::format("without one, {} does not exist or is private", subject))
            .with_hint(
                "check the name; if the token has expired or was revoked, give another with " +
                login);
    }
    if (code == "RepoNotFound" && has_token()) {
        return Error(Errc::not_found, fmt::format("{} does not exist on {}", subject, endpoint_))
            .with_note("or it is private, and the token may not read it");
    }
    if (code == "RepoNotFound" || (answerer == origin_ && response.status == 404)) {
        return {Errc::not_found, fmt::format("{} does not exist on {}", subject, endpoint_)};
    }
    if (is_refusal) {
        return with_words(Errc::unauthorized,
                          response.status == 401
                              ? fmt::format("{} refuses the token", endpoint_)
                              : fmt::format("{} refuses access to {}", endpoint_, subject))
            .with_hint("give a valid token with " + login);
    }
    Error error = with_words(
        Errc::network, fmt::format("{} answered {} for {}", answerer, response.status, subject));
    if (const auto wait = requested_wait(response, std::chrono::system_clock::now())) {
        error = error.with_note(fmt::format("it asks for a pause of {} s", wait->count()));
    }
    if (response.status == 429 && !has_token()) {
        return error.with_hint("try again later; the limit is higher after " + login);
    }
    if (is_passing_status(response.status)) {
        return error.with_hint("try again later");
    }
    if (url && answerer != origin_) {
        return error.with_note(fmt::format("{} redirected there", origin_))
            .with_hint(fmt::format("{} must be reachable too; allow it in your firewall or proxy",
                                   url->host()));
    }
    return error;
}

std::future<HubRefs> Hub::refs(const RepoId& repo) const {
    HttpRequest get = request("GET", api_url(repo) + "/refs");
    get.headers.emplace_back(extensions_header, extensions_version);
    return ask(*this, std::move(get),
               [subject = subject_of(repo)](const Hub& hub, const HttpResponse& response) {
                   return read_json(hub, response, subject, read_hub_refs);
               });
}

std::future<std::string> Hub::commit_of(const RepoId& repo, std::string_view revision) const {
    return ask_json(*this, api_url(repo) + "/revision/" + percent_encode(revision),
                    subject_of(repo, revision),
                    [](const Value& answer) { return read_commit(answer.at("sha")); });
}

std::future<HubTree> Hub::tree(const RepoId& repo, std::string_view revision,
                               std::string_view folder, bool recursive,
                               std::function<void(const HubTree&)> on_page) const {
    const std::string url =
        fmt::format("{}/tree/{}{}{}?recursive={}", api_url(repo), percent_encode(revision),
                    folder.empty() ? "" : "/", percent_encode(folder, "/"), recursive);
    return std::async(std::launch::deferred,
                      [hub = *this, pages = Pages(*client_, request("GET", url), true),
                       below = std::string(folder), subject = subject_of(repo, revision),
                       callback = std::move(on_page)]() mutable {
                          return collect_tree(hub, pages, below, subject, callback);
                      });
}

PendingFile Hub::read_file(const RepoId& repo, std::string_view revision, std::string_view path,
                           std::size_t limit) const {
    HttpRequest get = request("GET", file_url(repo, revision, path));
    get.max_bytes = limit;
    return ask(*this, std::move(get),
               [subject = subject_of(repo, revision)](const Hub& hub, HttpResponse response) {
                   if (response.ok()) {
                       refuse_web_page(response);
                       return std::optional(std::move(response.body));
                   }
                   if (response.status == 404) {
                       return std::optional<std::string>();
                   }
                   throw hub.error_for(response, subject);
               });
}

std::vector<PendingFile> Hub::read_files(const RepoId& repo, const std::string& revision,
                                         const std::vector<WantedFile>& files) const {
    std::vector<PendingFile> pending(files.size());
    if (!has_extensions() || files.size() < 2 || files.size() > max_pack_paths) {
        std::ranges::transform(files, pending.begin(), [&](const WantedFile& file) {
            return read_file(repo, revision, file.path, file.limit);
        });
        return pending;
    }
    Strings paths;
    std::ranges::transform(files, std::back_inserter(paths), &WantedFile::path);
    const auto answers = std::make_shared<std::vector<PendingFile>>(files.size());
    const auto take = [answers, files](std::size_t index, std::optional<std::string> bytes) {
        if (!bytes || bytes->size() <= files[index].limit) {
            std::promise<std::optional<std::string>> answer;
            answer.set_value(std::move(bytes));
            (*answers)[index] = answer.get_future();
        }
    };
    // Request each file that the pack did not deliver on its own. That request either succeeds or
    // reports the real error.
    const std::shared_future<void> all_asked = std::async(
        std::launch::deferred,
        [hub = *this, repo, revision, files, answers,
         pack = client_->send(pack_request(repo, revision, paths, take))]() mutable {
            try {
                pack.get();
            } catch (const Error&) {
                // No hash protects these files yet, so nothing from a broken pack is used.
                *answers = std::vector<PendingFile>(files.size());
            }
            for (std::size_t index = 0; index < files.size(); ++index) {
                if (PendingFile& answer = (*answers)[index]; !answer.valid()) {
                    answer = hub.read_file(repo, revision, files[index].path, files[index].limit);
                }
            }
        });
    for (std::size_t index = 0; index < files.size(); ++index) {
        pending[index] = std::async(std::launch::deferred, [all_asked, answers, index] {
            all_asked.get();
            return (*answers)[index].get();
        });
    }
    return pending;
}

std::future<bool> Hub::is_trusted(std::string_view owner) const {
    const std::string url =
        fmt::format("{}/api/organizations/{}/overview", endpoint_, percent_encode(owner));
    return ask(*this, request("GET", url),
               [subject = fmt::format("`{}`", owner)](const Hub& hub, const HttpResponse& answer) {
                   // Only organizations have an overview, so a user's name gives "not found".
                   if (!answer.ok() && hub.error_for(answer, subject).code() == Errc::not_found) {
                       return false;
                   }
                   return read_json(hub, answer, subject, [](const Value& overview) {
                       return overview.optional_bool("trustedKernelPublisher").value_or(false);
                   });
               });
}

std::future<std::optional<HubRepoInfo>> Hub::find_repo(const RepoId& repo) const {
    return ask(*this, request("GET", api_url(repo)),
               [subject = subject_of(repo)](const Hub& hub, const HttpResponse& answer) {
                   if (!answer.ok() && hub.error_for(answer, subject).code() == Errc::not_found) {
                       return std::optional<HubRepoInfo>();
                   }
                   return std::optional(read_json(hub, answer, subject, read_repo_info));
               });
}

std::future<std::vector<HubRepoInfo>> Hub::search(std::string_view words, std::string_view owner,
                                                  std::size_t limit,
                                                  std::string_view operation) const {
    std::string url = fmt::format("{}/api/{}?limit={}", endpoint_, api_name(type_),
                                  std::min(limit, largest_search_page));
    for (const auto& [key, value] : {std::pair("search", words), std::pair("author", owner),
                                     std::pair("operation", operation)}) {
        if (!value.empty()) {
            url += fmt::format("&{}={}", key, percent_encode(value));
        }
    }
    Pages pages(*client_, request("GET", url), false);
    return std::async(std::launch::deferred, [hub = *this, pages, limit]() mutable {
        std::vector<HubRepoInfo> found;
        std::optional<HttpResponse> page;
        while (found.size() < limit && (page = pages.next())) {
            // `error_for` may treat a 401 as a missing repository, but a search names no
            // repository.
            if (page->status == 401) {
                throw Error(Errc::unauthorized,
                            fmt::format("{} {}", hub.endpoint(),
                                        hub.has_token() ? "refuses the token" : "needs a token"))
                    .with_hint(fmt::format("give one with `khub auth login --hub {}`",
                                           shell_quote(hub.endpoint())));
            }
            read_json(hub, *page, "the search", [&](const Value& answer) {
                for (const Value& item : answer.items()) {
                    found.push_back(read_repo_info(item));
                }
            });
        }
        found.resize(std::min(found.size(), limit));
        return found;
    });
}

std::future<HubAccount> Hub::whoami() const {
    HttpRequest get{.url = endpoint_ + "/api/whoami-v2", .token_origin = origin_};
    token_->authorize(get, false);
    return ask(*this, std::move(get), [](const Hub& hub, const HttpResponse& answer) {
        if (answer.status == 401 && !hub.has_token()) {
            throw Error(Errc::unauthorized, fmt::format("there is no token for {}", hub.endpoint()))
                .with_hint("give one with `khub auth login`");
        }
        return read_json(hub, answer, "the account", read_hub_account);
    });
}

std::vector<RepoFile> files_below(const std::vector<RepoFile>& files, std::string_view folder) {
    const std::string prefix = fmt::format("{}/", folder);
    std::vector<RepoFile> below;
    for (const RepoFile& file : files) {
        if (file.path.starts_with(prefix) && !is_bytecode(file.path)) {
            below.push_back(file);
            below.back().path.erase(0, prefix.size());
        }
    }
    return below;
}

std::map<std::string, std::vector<RepoFile>> files_by_variant(const std::vector<RepoFile>& files) {
    std::map<std::string, std::vector<RepoFile>> builds;
    for (RepoFile& file : files_below(files, "build")) {
        if (const auto slash = file.path.find('/'); slash != std::string::npos) {
            const std::string variant = file.path.substr(0, slash);
            file.path.erase(0, slash + 1);
            builds[variant].push_back(std::move(file));
        }
    }
    return builds;
}

HttpOptions hub_http_options() {
    HttpOptions options = HttpOptions::from_environment("HF_HUB_DOWNLOAD_TIMEOUT");
    options.offline_hint = "run it without `--offline`, `KHUB_OFFLINE` and `HF_HUB_OFFLINE`";
    options.server_noun = "hub";
    options.on_answer = [shown = std::make_shared<HubWarnings>()](const HttpResponse& response,
                                                                  Reporter& reporter) {
        for (const std::string& warning : shown->take_new(response)) {
            reporter.warning(warning);
        }
    };
    return options;
}

}  // namespace khub
