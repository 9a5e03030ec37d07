#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/http.hpp"
#include "hub/hub.hpp"

namespace khub {

// These functions parse and validate a hub's untrusted JSON. They throw `Errc::invalid_input` for
// anything malformed.

HubRefs read_hub_refs(const Value& answer);
/// Refuses an entry that does not lie below `folder`.
HubTree read_tree_page(const Value& answer, std::string_view folder);
HubRepoInfo read_repo_info(const Value& answer);
HubAccount read_hub_account(const Value& answer);

/// Throws `Errc::network` if the response to a file request is a web page, such as a proxy's login
/// page. A real file has an `ETag`, even if it is HTML.
void refuse_web_page(const HttpResponse& head);

/// The URL that an answer's `Link` header gives for `rel="next"`.
std::optional<std::string> next_page_link(const HttpResponse& response);

/// The responses of a paged listing. The constructor requests the first page.
class Pages {
public:
    /// With `read_ahead`, each page is requested as soon as its URL is known, for as long as a copy
    /// of this object lives. Otherwise a page is requested only when `next` needs it.
    Pages(HttpClient& client, HttpRequest first, bool read_ahead);

    /// Waits for the next page, and returns nothing after the last. A response that is not 2xx ends
    /// the listing. Throws `Errc::network` for a listing that never ends.
    std::optional<HttpResponse> next();

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// Reads `X-HF-Warning: TOPIC; TEXT`, by which the Hub announces such things as a deprecation.
class HubWarnings {
public:
    /// Returns a line for each warning whose topic has not been seen before.
    Strings take_new(const HttpResponse& response);

private:
    std::mutex mutex_;
    Strings topics_;
};

}  // namespace khub
