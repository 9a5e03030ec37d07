#pragma once

#include "api/routes.hpp"

namespace khub::registry {

Routes page_routes();

Response search_page(Call& call);
Response repo_page(Call& call);

}  // namespace khub::registry
