#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "api/call.hpp"
#include "http/server.hpp"

namespace khub::registry {

/// Takes a large body as it arrives.
class Receiver {
public:
    virtual ~Receiver() = default;

    /// The most bytes that the body may have.
    [[nodiscard]] virtual std::uint64_t limit() const = 0;
    virtual void receive(std::string_view bytes) = 0;
    virtual Response finish() = 0;
};

/// The credentials that a request needs before its body is read. Route handlers do the remaining
/// checks.
enum class Gate {
    /// A token, if the whole registry is private.
    reader,
    /// Like `reader`, but refusals are rendered as web pages.
    browser,
    token,
    /// A signed upload URL, which stands for a token.
    ticket,
    /// No credentials, for routes that reveal nothing.
    open,
};

struct Route {
    /// A GET route answers HEAD too.
    std::string_view method;
    /// `{api}` and `{web}` stand for a repository's API and web prefixes. `{x}` matches one path
    /// segment, and a final `{x...}` matches any number of segments.
    std::string_view pattern;
    /// The route's label in the metrics.
    std::string_view name;
    Gate gate = Gate::reader;
    /// Exactly one of these is set: `answer` gets a buffered body, and `open` streams the body.
    Response (*answer)(Call&) = nullptr;
    std::unique_ptr<Receiver> (*open)(Call&) = nullptr;
};

/// Makes the call act as the token that requested its upload URL. Throws a 403 if the URL is
/// invalid or expired.
void redeem_upload_url(Call& call);

using Routes = std::vector<Route>;

Routes listing_routes();
Routes search_routes();
Routes download_routes();
Routes pack_routes();
Routes account_routes();
Routes repo_routes();
Routes commit_routes();
Routes lfs_routes();
Routes pull_request_routes();
Routes operator_routes();

/// Sends each request to its route, turns failures into responses, and logs and counts the request.
class Router {
public:
    explicit Router(Registry& registry);

    std::unique_ptr<Exchange> open(Request request, const Server::Admit& admit) const;

    /// Fills in the call's parameters. Throws a 404 or 405.
    const Route& match(Call& call) const;

private:
    struct Entry {
        Route route;
        Strings parts;
    };

    void add(const Route& route, std::string_view pattern);

    Registry& registry_;
    std::vector<Entry> entries_;
};

}  // namespace khub::registry
