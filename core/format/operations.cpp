#include "format/operations.hpp"

namespace khub {

std::map<std::string, std::string> operations_in(const Metadata& metadata) {
    std::map<std::string, std::string> operations;
    if (const Value* own = metadata.document.find("khub")) {
        for (const Value& operation : own->members_or_empty("operations")) {
            operations.emplace(operation.key(), operation.as_string());
        }
    }
    return operations;
}

}  // namespace khub
