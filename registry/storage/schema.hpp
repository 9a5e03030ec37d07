#pragma once

#include <string_view>
#include <vector>

#include "storage/database.hpp"

namespace khub::registry {

/// Applies the migrations that the database lacks, all or none. Throws for a newer schema.
void migrate(Database& database);

struct Table {
    std::string_view name;
    std::string_view primary_key;
};

/// The tables that hold a registry's state, each after those that it refers to.
std::vector<Table> state_tables();

}  // namespace khub::registry
