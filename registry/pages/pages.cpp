#include "pages/pages.hpp"

#include "pages/render.hpp"

namespace khub::registry {
namespace {

/// Has the browser ask for a token, which it then sends with every page.
Response sign_in(Call& call) {
    if (!call.token()) {
        auto response = render_page(call, "sign_in", Value::object({{"title", "Sign in"}}));
        response.status = 401;
        response.headers.emplace_back("WWW-Authenticate",
                                      R"(Basic realm="khub: any name, and your token")");
        return response;
    }
    Response response;
    response.status = 303;
    response.headers.emplace_back("Location", root_path(call.registry) + '/');
    return response;
}

}  // namespace

Routes page_routes() {
    return {{"GET", "/", "page", Gate::browser, search_page},
            {"GET", "/style.css", "page", Gate::open, [](Call&) { return stylesheet(); }},
            {"GET", "/sign-in", "page", Gate::open, sign_in},
            {"GET", "{web}", "page", Gate::browser, repo_page},
            {"GET", "{web}/tree/{revision}", "page", Gate::browser, repo_page},
            {"GET", "{web}/commit/{revision}", "page", Gate::browser, repo_page},
            {"GET", "{web}/discussions/{number}", "page", Gate::browser, repo_page}};
}

}  // namespace khub::registry
