#include "wheel/wheel_source.hpp"

#include "base/process.hpp"

namespace khub {
namespace {

constexpr std::string_view github_site = "https://github.com/";
constexpr std::string_view github_api = "https://api.github.com";

/// Turns the URL of a GitHub repository or its releases into the API's URL. Other URLs are
/// unchanged.
std::string as_github_api(const std::string& url) {
    Strings parts = split(url.substr(url.starts_with(github_site) ? github_site.size() : 0), '/');
    std::erase(parts, "");
    if (!url.starts_with(github_site) || parts.size() < 2) {
        return url;
    }
    const std::string releases =
        fmt::format("{}/repos/{}/{}/releases", github_api, parts[0], parts[1]);
    const std::string rest = join({parts.begin() + 2, parts.end()}, "/");
    if (rest.empty() || rest == "releases") {
        // A release can have hundreds of assets, so a larger page could exceed the JSON parser's
        // limits.
        return releases + "?per_page=30";
    }
    constexpr std::string_view one_tag = "releases/tag/";
    return rest == "releases/latest"   ? releases + "/latest"
           : rest.starts_with(one_tag) ? releases + "/tags/" + rest.substr(one_tag.size())
                                       : url;
}

std::optional<std::string> mirror_of(const std::string& url) {
    for (const std::string& pair : split(get_variable("KHUB_WHEEL_MIRRORS").value_or(""), ' ')) {
        const std::size_t sign = pair.find('=');
        if (!pair.empty() && (sign == 0 || sign == std::string::npos)) {
            throw Error(Errc::usage, "each word of `KHUB_WHEEL_MIRRORS` must be `START=MIRROR`")
                .with_hint("as in `https://download.pytorch.org=https://mirror.example.com/torch`");
        }
        if (!pair.empty() && url.starts_with(pair.substr(0, sign))) {
            return pair.substr(sign + 1) + url.substr(sign);
        }
    }
    return std::nullopt;
}

}  // namespace

WheelSource WheelSource::parse(Kind kind, Role role, std::string text, const fs::path& folder) {
    WheelSource source{.kind = kind, .role = role};
    if (!text.empty() && !contains(text, "://")) {
        source.address = WheelAddress(text.starts_with("~/") ? home_folder() / text.substr(2)
                                                             : fs::absolute(folder / text));
        return source;
    }
    source.login = IndexLogin::cut_from(text);
    text = kind == Kind::links ? as_github_api(text) : text;
    if (const auto mirror = mirror_of(text)) {
        text = *mirror;
        source.login = IndexLogin::cut_from(text);
    }
    const auto address = WheelAddress::try_parse(text);
    if (!address) {
        // Do not print text with an `@`: a password that contains `/` was not cut out of it.
        throw Error(Errc::usage,
                    fmt::format("{} is not a folder, or an http, https or file URL",
                                contains(text, "@") ? "an address" : fmt::format("`{}`", text)))
            .with_note(fmt::format("it was given as {}{}",
                                   kind == Kind::index ? "an index" : "a page of links",
                                   role == Role::installer ? " in pip's or uv's settings" : ""));
    }
    source.address = *address;
    if (address->url() && (!source.login || source.login->password.empty())) {
        // A netrc `default` is meant for the user's own servers, not for the catalog's.
        const auto stored = find_stored_login(*address->url(), role != Role::catalog);
        if (stored && (!source.login || source.login->user == stored->user)) {
            source.login = stored;
        }
    }
    return source;
}

bool WheelSource::has_origin_of(const WheelAddress& other) const {
    return address.url() && other.url() && address.url()->origin() == other.url()->origin();
}

HttpRequest WheelSource::request_for(const Url& url) const {
    HttpRequest request{.url = url.to_string()};
    // netrc entries have no port, so the source's entry must not be used for another port on its
    // host.
    const bool is_another_host = !address.url() || address.url()->host() != url.host();
    const auto sent = has_origin_of(WheelAddress(url)) ? login
                      : is_another_host && (url.is_https() || url.is_loopback())
                          ? find_stored_login(url, false)
                          : std::nullopt;
    if (sent) {
        // `HttpClient` drops this header on a redirect to another origin.
        request.headers.emplace_back("Authorization", sent->header());
    } else if (url.origin() == github_api) {
        request.token_origin = github_api;
        request.token =
            get_nonempty_variable("GH_TOKEN").value_or(get_variable("GITHUB_TOKEN").value_or(""));
    }
    return request;
}

Error index_refusal(const HttpResponse& response) {
    const std::string url = Url::parse(response.url).without_query();
    if (response.header("x-ratelimit-remaining") == "0") {
        return Error(Errc::network, fmt::format("{} takes no more requests for now", url))
            .with_hint("wait, or set `GITHUB_TOKEN`, with which GitHub takes more");
    }
    if (response.status == 401 || response.status == 403) {
        return Error(Errc::unauthorized,
                     fmt::format("{} refused the request (status {})", url, response.status))
            .with_hint("give the login in the index's URL, in `~/.netrc`, or to `uv auth login`");
    }
    return Error(Errc::network, fmt::format("{} answered with status {}", url, response.status))
        .with_hint("check the address, and try again; `-v` shows each request");
}

}  // namespace khub
