// Reads a JSON list of `{"target", "variants"}`, and prints for each case which builds pass the
// rules for names and which of them is taken.

#include <fmt/format.h>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "select/machine.hpp"
#include "select/ranking.hpp"
#include "target/target_parser.hpp"

int main(int argc, char** argv) {
    using namespace khub;
    if (argc != 2) {
        return 2;
    }
    const Backends backends;
    const TagTable tags;
    const Value cases = parse_json(read_file(argv[1]), argv[1]);
    Value answers = Value::array();
    for (const Value& one : cases.items()) {
        const std::vector<Target> devices = TargetParser(backends, tags).read(one.at("target"));
        const Machine machine{backends.require(devices.front().kind()).kind(), devices};
        Strings fitting = one.at("variants").as_strings();
        const auto chosen = choose_by_name(fitting, machine);
        std::erase_if(fitting, [&machine](const std::string& variant) {
            return !name_may_fit(variant, machine);
        });
        answers.push_back(Value::object({{"fitting", fitting}, {"chosen", chosen}}));
    }
    fmt::print("{}\n", to_json(answers));
}
