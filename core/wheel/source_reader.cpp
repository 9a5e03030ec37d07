#include "wheel/source_reader.hpp"

#include <cerrno>

#include "hub/answers.hpp"

namespace khub {
namespace {

constexpr const char* index_types =
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1";

void add_if_wheel_of(const std::string& project, const WheelAddress& address, SourceOffer& offer) {
    auto name = WheelName::try_parse(address.file_name());
    if (name && name->project == project) {
        offer.wheels.push_back({std::move(*name), address});
    }
}

SourceOffer read_local_source(const WheelSource& source, const std::string& project) {
    fs::path path = source.address.path();
    if (!path_exists(path) && source.role == WheelSource::Role::user) {
        throw os_error("read", path.native(), ENOENT).with_code(Errc::usage);
    }
    if (source.kind == WheelSource::Kind::index) {
        path /= project;
        path = is_file(path / "index.html") ? path / "index.html" : path;
    }
    SourceOffer offer{.has_project = path_exists(path)};
    if (is_folder(path)) {
        for (const std::string& name : list_folder(path)) {
            add_if_wheel_of(project, WheelAddress(path / name), offer);
        }
    } else if (path.extension() == ".whl") {
        add_if_wheel_of(project, WheelAddress(path), offer);
    } else if (offer.has_project) {
        offer.wheels =
            read_wheel_page(read_file(path, max_response_bytes), WheelAddress(path), project);
    }
    return offer;
}

bool is_absent_page(const WheelSource& source, const HttpResponse& response) {
    // The wheel makers' S3 buckets answer 403 for a missing page.
    const bool is_hidden = response.status == 403 && !response.header("x-ratelimit-remaining");
    const bool is_gone = response.status == 404 || response.status == 410;
    if (source.role == WheelSource::Role::catalog) {
        return is_gone || is_hidden;
    }
    return source.kind == WheelSource::Kind::index &&
           (is_gone || (is_hidden && response.header("server") == "AmazonS3"));
}

}  // namespace

SourceOffer read_source(HttpClient& http, const WheelSource& source, const std::string& project) {
    std::optional<Url> page = source.address.url();
    if (!page) {
        return read_local_source(source, project);
    }
    SourceOffer offer;
    const bool is_index = source.kind == WheelSource::Kind::index;
    if (is_index) {
        const std::string query = page->to_string().substr(page->without_query().size());
        page = Url::parse(fmt::format("{}/{}/{}", page->as_base(), project, query));
    } else if (page->path().ends_with(".whl")) {
        add_if_wheel_of(project, source.address, offer);
        return offer;
    }
    for (int count = 0; page; ++count) {
        if (count == max_wheel_pages || offer.wheels.size() > max_listed_wheels) {
            throw Error(Errc::invalid_input,
                        fmt::format("{} has more than {} pages or {} wheels",
                                    source.address.shown(), max_wheel_pages, max_listed_wheels));
        }
        HttpRequest request = source.request_for(*page);
        request.headers.emplace_back("Accept",
                                     is_index ? index_types : "text/html, application/json");
        // Do not retry a source that only the catalog names, since other sources may have a wheel.
        request.retry = source.role != WheelSource::Role::catalog;
        const HttpResponse response = http.send(std::move(request)).get();
        if (count == 0 && is_absent_page(source, response)) {
            break;
        }
        if (!response.ok()) {
            throw index_refusal(response);
        }
        offer.has_project = true;
        page = Url::parse(response.url);
        for (ListedWheel& wheel : read_wheel_page(response.body, WheelAddress(*page), project)) {
            offer.wheels.push_back(std::move(wheel));
        }
        const auto next = next_page_link(response);
        page = next ? page->resolve(*next) : std::nullopt;
    }
    return offer;
}

}  // namespace khub
