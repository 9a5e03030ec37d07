// What load balancers and monitoring ask.

#include "api/routes.hpp"

namespace khub::registry {
namespace {

// Upstream is left out: a mirror is useful without it.
Response health(Call& call) {
    call.registry.storage.check_reachable();
    return Response::of_text("ok\n", "text/plain");
}

Response metrics(Call& call) {
    return Response::of_text(call.registry.metrics.to_text(), "text/plain; version=0.0.4");
}

}  // namespace

Routes operator_routes() {
    return {{"GET", "/healthz", "health", Gate::open, health},
            {"GET", "/metrics", "metrics", Gate::reader, metrics}};
}

}  // namespace khub::registry
