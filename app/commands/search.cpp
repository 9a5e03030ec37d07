#include <fmt/format.h>

#include "catalog/catalog.hpp"
#include "command.hpp"
#include "console.hpp"
#include "install/search.hpp"
#include "install/this_machine.hpp"

namespace khub {
namespace {

int run_search(const SearchQuery& query, Services& services, Console& console) {
    if (query.limit < 1) {
        throw Error(Errc::usage, "`--limit` must be at least 1");
    }
    const Destination destination = find_destination(services);
    Value kernels = Value::array();
    std::vector<Strings> rows;
    for (const SearchHit& hit : search_kernels(services, query, destination)) {
        kernels.push_back(Value::object({{"kernel", hit.repo.to_string()},
                                         {"version", hit.version},
                                         {"verdict", to_string(hit.verdict)},
                                         {"variant", hit.variant},
                                         {"reasons", hit.reasons}}));
        rows.push_back({hit.version ? fmt::format("{}@{}", hit.repo.to_string(), *hit.version)
                                    : hit.repo.to_string(),
                        std::string(to_string(hit.verdict)),
                        hit.reasons.empty() ? hit.variant.value_or("") : hit.reasons.front()});
    }
    console.result(Value::object({{"kernels", kernels}}));
    if (rows.empty()) {
        Strings operations;
        for (const auto& [name, known] : services.catalog().offers()) {
            operations.push_back(name);
        }
        const bool is_unknown = !query.operation.empty() && !contains(operations, query.operation);
        const std::string guess = is_unknown ? did_you_mean(query.operation, operations) : "";
        console.note(guess.empty() ? "No kernel matches" : "No kernel matches; " + guess);
    } else {
        console.table({"Kernel", "Runs here", "Build or reason"}, rows);
    }
    return 0;
}

}  // namespace

void define_search(Command& root) {
    auto query = std::make_shared<SearchQuery>();
    root.add("search", Section::using_kernels, "Find kernels, and see which run here")
        .example("khub search attn")
        .example("khub search --op rms_norm")
        .argument("WORD", &query->word, "A part of the kernel's id")
        .option("--op", "NAME", &query->operation, "Only kernels that offer this operation")
        .option("--limit", "N", &query->limit, "Judge at most this many kernels (default: 20)")
        .runs(query, run_search);
}

}  // namespace khub
