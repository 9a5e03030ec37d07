#pragma once

#include <string>
#include <string_view>

#include "api/call.hpp"
#include "api/routes.hpp"

namespace khub::registry {

/// The path at which the browser sees this registry: empty, or `/PREFIX`.
std::string root_path(const Registry& registry);

/// Fills `templates/NAME.html` with `content`, inside the layout. `content` must have a `title`.
/// Templates treat null and "" as false.
Response render_page(const Call& call, std::string_view name, Value content);
Response render_refusal(const Call& call, const Refusal& refusal);
Response stylesheet();

Routes page_routes();

Response search_page(Call& call);
Response repo_page(Call& call);

}  // namespace khub::registry
