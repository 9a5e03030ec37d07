#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "workflow/machine.hpp"
#include "workflow/search.hpp"

namespace khub {
namespace {

int run_search(const SearchQuery& query, Services& services, Console& console) {
    if (query.limit < 1) {
        throw Error(Errc::usage, "`--limit` must be at least 1");
    }
    const Machine machine = find_destination(services).machine;
    Value kernels = Value::array();
    std::vector<Strings> rows;
    for (const SearchHit& hit : search_kernels(services, query, machine)) {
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
        console.note("No kernel matches");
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
        .argument("WORD", &query->word, "A part of the kernel's id")
        .option("--limit", "N", &query->limit, "Judge at most this many kernels (default: 20)")
        .runs(query, run_search);
}

}  // namespace khub
