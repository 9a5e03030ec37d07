#include "target_view.hpp"

#include <fmt/format.h>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "console.hpp"
#include "source/services.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

void add_rows(std::vector<Strings>& rows, const Target& target, std::string_view prefix) {
    Strings features;
    for (const Value& attribute : target.attributes().members()) {
        const std::string& name = attribute.key();
        if (!name.starts_with(feature_prefix) || !attribute.is_bool()) {
            rows.push_back({fmt::format("  {}{}", prefix, name),
                            attribute.is_string() ? attribute.as_string() : to_json(attribute)});
        } else if (attribute.as_bool()) {
            features.push_back(name.substr(feature_prefix.size()));
        }
    }
    if (!features.empty()) {
        rows.push_back({fmt::format("  {}features", prefix), join(features, " ")});
    }
}

}  // namespace

std::vector<Target> read_machine(Services& services, std::string_view spec) {
    std::vector<Target> targets = services.target_parser().parse(spec);
    for (Target& target : targets) {
        for (const char* attribute : {"machine", "os"}) {
            if (target.host().find(attribute) == nullptr) {
                target.set_on_host(attribute, services.backends().probe_host().string(attribute));
            }
        }
    }
    return targets;
}

Value machine_json(const std::vector<Target>& targets) {
    Value listed = Value::array();
    for (const Target& target : targets) {
        listed.push_back(target.to_json());
    }
    return Value::object({{"targets", listed}});
}

void print_target(Console& console, const Target& target, bool with_host) {
    std::vector<Strings> rows{{"  kind", target.kind()}, {"  keys", join(target.keys(), " ")}};
    add_rows(rows, target, "");
    if (with_host && target.has_host()) {
        add_rows(rows, target.host(), "host.");
    }
    console.line(target.to_string());
    console.table({}, rows);
}

}  // namespace khub
