#include "pages/pages.hpp"

#include <kainjow/mustache.hpp>

#include <algorithm>
#include <span>

#include "base/embedded.hpp"
#include "http/url.hpp"

namespace khub {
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
std::span<const EmbeddedFile> registry_templates();
}  // namespace khub

namespace khub::registry {
namespace {

namespace mustache = kainjow::mustache;

constexpr const char* security_policy =
    "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'";

std::string embedded(const std::string& name) {
    const auto files = registry_templates();
    const auto found = std::find_if(files.begin(), files.end(), [&](const EmbeddedFile& file) {
        return file.name == "pages/templates/" + name;
    });
    if (found == files.end()) {
        throw Error(Errc::failure, "there is no template " + name);
    }
    return std::string(found->content);
}

mustache::data to_data(const Value& value) {
    if (value.is_object()) {
        mustache::data object;
        for (const auto& member : value.members()) {
            object.set(member.key(), to_data(member));
        }
        return object;
    }
    if (value.is_array()) {
        mustache::data list(mustache::data::type::list);
        for (const auto& item : value.items()) {
            list.push_back(to_data(item));
        }
        return list;
    }
    if (value.is_integer()) {
        return std::to_string(value.as_integer());
    }
    if (value.is_string() && !value.as_string().empty()) {
        return value.as_string();
    }
    return value.is_bool() && value.as_bool();
}

std::string fill(std::string_view name, const Value& content) {
    mustache::mustache page(embedded(std::string(name) + ".html"));
    auto html = page.render(to_data(content));
    if (!page.is_valid()) {
        throw Error(Errc::failure, page.error_message());
    }
    return html;
}

}  // namespace

std::string root_path(const Registry& registry) {
    const auto& url = registry.options.public_url;
    return url.empty() ? "" : url.substr(Url::parse(url).origin().size());
}

Response render_page(const Call& call, std::string_view name, Value content) {
    content.set("root", root_path(call.registry));
    const auto frame = Value::object({{"title", content.at("title")},
                                      {"root", content.at("root")},
                                      {"user", call.known_user()},
                                      {"body", fill(name, content)}});
    auto response = Response::of_text(fill("layout", frame), "text/html; charset=utf-8");
    response.headers.insert(response.headers.end(), {{"Content-Security-Policy", security_policy},
                                                     {"Referrer-Policy", "same-origin"},
                                                     {"Cache-Control", "private, no-cache"}});
    return response;
}

Response render_refusal(const Call& call, const Refusal& refusal) {
    const auto status = refusal.status();
    const bool is_absent = status == 401 || status == 404;
    auto response =
        render_page(call, "error",
                    Value::object({{"title", is_absent ? "Not found" : "Cannot show this"},
                                   {"message", refusal.message()},
                                   {"needs_token", status == 401}}));
    response.status = status;
    response.headers.insert(response.headers.end(), refusal.headers().begin(),
                            refusal.headers().end());
    return response;
}

Response stylesheet() {
    auto response = Response::of_text(embedded("style.css"), "text/css; charset=utf-8");
    response.headers.emplace_back("Cache-Control", "max-age=600");
    return response;
}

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
