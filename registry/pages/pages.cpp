#include "pages/pages.hpp"

#include <kainjow/mustache.hpp>

#include <algorithm>

#include "http/url.hpp"
#include "pages/release_view.hpp"

namespace khub {
std::span<const EmbeddedFile> registry_templates();
}  // namespace khub

namespace khub::registry {
namespace {

constexpr std::size_t results_per_page = 30;

Value describe(const SearchHit& hit) {
    auto backends = hit.backends;
    std::replace(backends.begin(), backends.end(), std::string("*"), std::string("any backend"));
    return Value::object({{"id", hit.name.id.to_string()},
                          {"path", hit.name.web_path()},
                          {"summary", hit.summary},
                          {"backends", backends},
                          {"private", hit.is_private},
                          {"mirrored", !hit.upstream_info.is_null()},
                          {"date", format_time(hit.modified_at).substr(0, 10)}});
}

/// Makes the browser ask for a token, which the browser then sends with every request.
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

Response search_page(Call& call) {
    const auto& hardware = Hardware::get();
    const auto& form = call.query;
    const auto page = std::max<std::size_t>(form.number("page", 1), 1);
    SearchQuery query{.visibility = call.visibility(),
                      .words = split(form.get("q"), ' '),
                      .in_text = true,
                      .backend = form.get("backend"),
                      .operation = std::string(trim(form.get("op"))),
                      .skip = (page - 1) * results_per_page,
                      .count = results_per_page + 1};
    std::erase(query.words, "");
    const auto& offers = hardware.catalog().offers();
    if (const auto known = offers.find(to_lower(query.operation)); known != offers.end()) {
        for (const RepoId& repo : known->second) {
            query.also_offering.push_back(to_lower(repo.to_string()));
        }
    }
    if (const auto device = form.get("device"); !device.empty()) {
        query.device_codes = hardware.codes_for(device, call.registry.index.device_codes());
    }

    const auto hits = call.registry.index.search(query);
    Value results = Value::array();
    for (std::size_t index = 0; index < std::min(hits.size(), results_per_page); ++index) {
        results.push_back(describe(hits[index]));
    }
    const auto link_to = [&](std::size_t number) {
        return form.with("page", std::to_string(number));
    };
    return render_page(
        call, "search",
        Value::object({{"title", "Kernels"},
                       {"words", form.get("q")},
                       {"operation", query.operation},
                       {"backend_options", select_options(hardware.backend_names(), query.backend)},
                       {"device_options", select_options(hardware.devices(), form.get("device"))},
                       {"results", results},
                       {"searched", !call.request.query.empty()},
                       {"hub", call.base_url()},
                       {"previous", page > 1 ? link_to(page - 1) : ""},
                       {"next", hits.size() > results_per_page ? link_to(page + 1) : ""}}));
}

namespace {

namespace mustache = kainjow::mustache;

constexpr const char* security_policy =
    "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'";

std::string embedded(const std::string& name) {
    const auto files = registry_templates();
    const auto found = std::ranges::find_if(
        files, [&](const EmbeddedFile& file) { return file.name == "pages/templates/" + name; });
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
