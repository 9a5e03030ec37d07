#pragma once

#include <memory>
#include <vector>

#include "api/routes.hpp"
#include "http/server.hpp"

namespace khub::registry {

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
