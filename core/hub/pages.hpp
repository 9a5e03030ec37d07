#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/http.hpp"

namespace khub {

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

}  // namespace khub
