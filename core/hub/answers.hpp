#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/http.hpp"
#include "hub/hub.hpp"

namespace khub {

// These read a hub's JSON, and trust none of it. Anything amiss is `Errc::invalid_input`.

HubRefs read_hub_refs(const Value& answer);
/// Refuses an entry that does not lie below `folder`.
HubTree read_tree_page(const Value& answer, std::string_view folder);
HubRepoInfo read_repo_info(const Value& answer);
HubAccount read_hub_account(const Value& answer);

/// Throws `Errc::network` if a file was asked for and the head of a web page came, as from a proxy
/// that wants a login. A file, even of HTML, comes with an `ETag`.
void refuse_web_page(const HttpResponse& head);

/// The URL that an answer's `Link` header gives for `rel="next"`.
std::optional<std::string> next_page_link(const HttpResponse& response);

/// The answers of a paged listing. The first is asked for at once.
class Pages {
public:
    /// With `read_ahead`, each further page is asked for as soon as its link is known, for as long
    /// as a copy of this object lives. Without, only when `next` wants it.
    Pages(HttpClient& client, HttpRequest first, bool read_ahead);

    /// Waits for a page; nothing after the last. An answer that is not 2xx is the last. Throws
    /// `Errc::network` for a listing that does not end.
    std::optional<HttpResponse> next();

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// Reads `X-HF-Warning: TOPIC; TEXT`, by which the Hub announces such things as a deprecation.
class HubWarnings {
public:
    /// A line for each warning whose topic has not come before.
    Strings take_new(const HttpResponse& response);

private:
    std::mutex mutex_;
    Strings topics_;
};

}  // namespace khub
