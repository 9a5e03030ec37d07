#include "hub/answers.hpp"

#include <condition_variable>
#include <deque>
#include <set>

#include "base/json.hpp"
#include "format/fields.hpp"
#include "http/url.hpp"

namespace khub {
namespace {

constexpr std::size_t max_error_text_bytes = 500;
constexpr std::size_t max_warning_topics = 16;
constexpr std::size_t max_hub_branches = 10'000;

std::vector<HubRef> read_ref_list(const std::vector<Value>& items) {
    std::vector<HubRef> refs;
    for (const Value& item : items) {
        refs.push_back({item.at("name").as_string(), read_commit(item.at("targetCommit")),
                        item.strings_or_empty("variants")});
    }
    return refs;
}

RepoFile read_file_entry(const Value& entry) {
    RepoFile file{entry.at("path").as_string(), entry.at("size").as_size(),
                  read_blob_id(entry.at("oid"))};
    if (const Value* lfs = entry.find("lfs")) {
        file.lfs_sha256 = read_hex(lfs->at("oid"), 64);
    }
    return file;
}

std::string message_in_body(const std::string& body) {
    try {
        return parse_json(body, "the answer").optional_string("error").value_or("");
    } catch (const Error&) {
        return {};
    }
}

std::string source_of(const HttpResponse& response) {
    const auto url = Url::try_parse(response.url);
    return url ? url->without_query() : "the hub";
}

Error web_page_error(const HttpResponse& response) {
    return Error(Errc::network, fmt::format("{} answered with a web page", source_of(response)))
        .with_hint("check the hub's address; a proxy or the network may want a login");
}

}  // namespace

void refuse_web_page(const HttpResponse& head) {
    if (head.header("content-type").value_or("").starts_with("text/html") && !head.header("etag")) {
        throw web_page_error(head);
    }
}

HubRefs read_hub_refs(const Value& answer) {
    require_at_most(max_hub_branches, answer, {"branches"});
    return {read_ref_list(answer.at("branches").items()),
            read_ref_list(answer.items_or_empty("tags"))};
}

HubTree read_tree_page(const Value& answer, std::string_view folder) {
    const std::string prefix = folder.empty() ? "" : fmt::format("{}/", folder);
    HubTree page;
    for (const Value& entry : answer.items()) {
        const std::string& path = entry.at("path").as_string();
        require_safe_relative_path(path, "a listing");
        if (!path.starts_with(prefix)) {
            throw entry.error(fmt::format("`{}` is not in the folder `{}`", path, folder));
        }
        const std::string& type = entry.at("type").as_string();
        if (type == "file") {
            page.files.push_back(read_file_entry(entry));
        } else if (type == "directory") {
            page.folders.push_back(path);
        }
    }
    return page;
}

HubRepoInfo read_repo_info(const Value& answer) {
    return {RepoId::parse(answer.at("id").as_string()), answer};
}

HubAccount read_hub_account(const Value& answer) {
    HubAccount account{answer.at("name").as_string(), {}, answer};
    for (const Value& organization : answer.items_or_empty("orgs")) {
        account.organizations.push_back(organization.at("name").as_string());
    }
    return account;
}

std::string hub_error_text(const HttpResponse& response) {
    std::string text = message_in_body(response.body);
    if (text.empty()) {
        text = response.header("x-error-message").value_or("");
    }
    // Keep the text on one line, so that a hub cannot fake a hint from khub.
    return replace_all(text.substr(0, max_error_text_bytes), "\n", " ");
}

std::string lasting_refusal_hint(const HttpResponse& response) {
    if (response.header("x-error-code") == "EgressLimitReached") {
        return "the download allowance is used up; it comes back with the next period or a larger "
               "plan, and until then `--offline` or a mirror serves what was downloaded before";
    }
    if (response.status == 403 &&
        hub_error_text(response) == "Access to this resource is disabled.") {
        return "the hub has disabled this repository, and no token opens it; ask its publisher, or "
               "find another kernel with `khub search`";
    }
    return {};
}

Strings HubWarnings::take_new(const HttpResponse& response) {
    Strings warnings;
    for (const auto& [name, value] : response.headers) {
        if (name != "x-hf-warning") {
            continue;
        }
        const std::size_t end = value.find(';');
        const std::string_view whole = value;
        const std::string_view topic = end == std::string::npos ? "" : trim(whole.substr(0, end));
        const std::string_view text =
            trim(end == std::string::npos ? whole : whole.substr(end + 1));
        const std::scoped_lock lock(mutex_);
        if (!text.empty() && topics_.size() < max_warning_topics && !contains(topics_, topic)) {
            topics_.emplace_back(topic);
            const auto url = Url::try_parse(response.url);
            warnings.push_back(fmt::format("{} says: {}", url ? url->origin() : "the hub",
                                           printable(text.substr(0, max_error_text_bytes))));
        }
    }
    return warnings;
}

Value parse_hub_json(const HttpResponse& response) {
    try {
        return parse_json(response.body, source_of(response));
    } catch (const Error& error) {
        if (trim(response.body).starts_with('<')) {
            throw web_page_error(response);
        }
        throw error.with_code(Errc::network).with_context("cannot read the hub's answer");
    }
}

std::optional<std::string> next_page_link(const HttpResponse& response) {
    for (const auto& [name, value] : response.headers) {
        if (name != "link") {
            continue;
        }
        // Split at `<`, since a URL may have commas in it.
        for (const std::string& link : split(value, '<')) {
            const std::size_t end = link.find('>');
            if (end == std::string::npos) {
                continue;
            }
            std::string parameters = to_lower(link.substr(end + 1));
            std::erase_if(parameters, [](char c) { return c == '"' || c == ' ' || c == ','; });
            if (contains(split(parameters, ';'), "rel=next")) {
                return link.substr(0, end);
            }
        }
    }
    return std::nullopt;
}

struct Pages::State : std::enable_shared_from_this<State> {
    State(HttpClient& http, HttpRequest first, bool ahead)
        : client(http), request(std::move(first)), read_ahead(ahead), following(request.url) {}

    /// Asks for the `following` page, if there is one.
    void advance() {
        std::unique_lock lock(mutex);
        if (!following) {
            return;
        }
        HttpRequest next = request;
        next.url = *std::exchange(following, std::nullopt);
        visited.insert(next.url);
        waiting = true;
        lock.unlock();
        client.start(std::move(next), [weak = weak_from_this()](HttpResponse response,
                                                                const std::exception_ptr& thrown) {
            if (const auto self = weak.lock()) {
                self->receive(std::move(response), thrown);
            }
        });
    }

    void receive(HttpResponse response, const std::exception_ptr& thrown) {
        {
            const std::lock_guard lock(mutex);
            waiting = false;
            failure = thrown;
            if (!failure) {
                note_link(response);
                arrived.push_back(std::move(response));
            }
        }
        changed.notify_all();
        if (read_ahead) {
            advance();
        }
    }

    void note_link(const HttpResponse& response) {
        bytes += response.body.size();
        const auto link = response.ok() ? next_page_link(response) : std::nullopt;
        if (!link) {
            return;
        }
        const Url page = Url::parse(response.url);
        auto url = page.resolve(*link);
        // A mirror may pass on its upstream's next-page URL. Keep reading from the mirror anyway.
        if (url && url->origin() != page.origin()) {
            const std::string query = url->to_string().substr(url->without_query().size());
            const std::string& path =
                page.path().ends_with(url->path()) ? page.path() : url->path();
            url = Url::try_parse(page.origin() + path + query);
        }
        if (url && !visited.contains(url->to_string()) && visited.size() < max_listing_pages &&
            bytes <= max_listing_bytes) {
            following = url->to_string();
            return;
        }
        failure = std::make_exception_ptr(
            Error(Errc::network,
                  fmt::format("the listing at {} does not end, or links to a bad URL",
                              page.without_query()))
                .with_note(fmt::format("khub reads at most {} pages and {}", max_listing_pages,
                                       format_size(max_listing_bytes))));
    }

    HttpClient& client;
    const HttpRequest request;
    const bool read_ahead;

    std::mutex mutex;
    std::condition_variable changed;
    std::optional<std::string> following;
    bool waiting = false;
    std::deque<HttpResponse> arrived;
    std::exception_ptr failure;
    std::set<std::string> visited;
    std::size_t bytes = 0;
};

Pages::Pages(HttpClient& client, HttpRequest first, bool read_ahead)
    : state_(std::make_shared<State>(client, std::move(first), read_ahead)) {
    state_->advance();
}

std::optional<HttpResponse> Pages::next() {
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    while (state.arrived.empty() && (state.waiting || state.following)) {
        if (state.waiting) {
            state.changed.wait(lock);
        } else {
            lock.unlock();
            state.advance();
            lock.lock();
        }
    }
    if (state.failure) {
        std::rethrow_exception(state.failure);
    }
    if (state.arrived.empty()) {
        return std::nullopt;
    }
    HttpResponse page = std::move(state.arrived.front());
    state.arrived.pop_front();
    return page;
}

}  // namespace khub
