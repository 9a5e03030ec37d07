#include "hub/pages.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <set>

#include "base/error.hpp"
#include "http/url.hpp"
#include "hub/hub.hpp"

namespace khub {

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
        const auto url = page.resolve(*link);
        if (url && !visited.contains(url->to_string()) && visited.size() < max_listing_pages &&
            bytes <= max_listing_bytes && (url->is_https() || !page.is_https())) {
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
