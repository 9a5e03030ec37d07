#include <algorithm>

#include "pages/hardware.hpp"
#include "pages/pages.hpp"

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

}  // namespace khub::registry
