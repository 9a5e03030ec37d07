#include "base/floors.hpp"

#include <algorithm>
#include "base/parse_at.hpp"

namespace khub {

void raise_floor(Floors& floors, const std::string& name, const Version& version) {
    Version& floor = floors.try_emplace(name, version).first->second;
    floor = std::max(floor, version);
}

void raise_floors(Floors& floors, const Floors& others) {
    for (const auto& [name, version] : others) {
        raise_floor(floors, name, version);
    }
}

Floors floors_in(const Value& table) {
    Floors floors;
    for (const Value& floor : table.members_or_empty("floors")) {
        floors.emplace(floor.key(), parse_at(floor, Version::parse));
    }
    return floors;
}

Value write_floors(const Floors& floors) {
    Value table = Value::object();
    for (const auto& [name, version] : floors) {
        table.append(name, version.to_string());
    }
    return table;
}

}  // namespace khub
