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

/// What is asked of a request before its body is read. Routes check the rest.
enum class Gate {
    /// A token, if the whole registry is private.
    reader,
    /// The same, and refusals are pages.
    browser,
    token,
    /// A signed upload URL, which stands for a token.
    ticket,
    /// Nothing, since it tells nothing.
    open,
};

struct Route {
    /// A GET route answers HEAD too.
    std::string_view method;
    /// `{api}` and `{web}` stand for a repository's two prefixes, `{x}` for one part of the path,
    /// and a final `{x...}` for any number.
    std::string_view pattern;
    /// Its label in the metrics.
    std::string_view name;
    Gate gate = Gate::reader;
    /// One of these two.
    Response (*answer)(Call&) = nullptr;
    std::unique_ptr<Receiver> (*open)(Call&) = nullptr;
};

/// Has the call act as the token that asked for its upload URL. Throws a 403.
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

/// Leads each request to its route, turns failures into answers, and logs and counts it.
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
