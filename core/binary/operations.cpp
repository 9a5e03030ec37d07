#include "binary/operations.hpp"

#include <set>

namespace khub {
namespace {

std::string_view without_namespace(std::string_view schema) {
    const std::size_t colons = schema.substr(0, schema.find('(')).rfind("::");
    return colons == std::string_view::npos ? schema : schema.substr(colons + 2);
}

bool is_text(char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\n' || letter == '\t';
}

/// The literals that contain an arrow. One may follow a number with no NUL between them.
std::set<std::string_view> literals_with_arrow(std::string_view constants) {
    std::set<std::string_view> literals;
    for (std::size_t arrow = constants.find("->"); arrow != std::string_view::npos;) {
        std::size_t begin = arrow;
        while (begin > 0 && is_text(constants[begin - 1])) {
            --begin;
        }
        std::size_t end = arrow;
        while (end < constants.size() && is_text(constants[end])) {
            ++end;
        }
        if (constants.substr(end).starts_with('\0') && end - begin <= max_schema_bytes) {
            literals.insert(trim(constants.substr(begin, end - begin)));
        }
        arrow = constants.find("->", end);
    }
    return literals;
}

}  // namespace

FoundOperations find_operations(const NativeLibrary& library) {
    FoundOperations operations;
    for (const std::string_view symbol : library.exports) {
        // A second underscore after the prefix marks tvm-ffi's own symbols.
        if (symbol.starts_with(tvm_ffi_prefix) && symbol.size() > tvm_ffi_prefix.size() &&
            symbol[tvm_ffi_prefix.size()] != '_') {
            operations.try_emplace(std::string(symbol.substr(tvm_ffi_prefix.size())));
        }
    }
    for (const std::string_view constants : library.constants) {
        for (const std::string_view literal : literals_with_arrow(constants)) {
            // Torch's own headers bring the schemas of the operations that the library calls.
            if (const auto schema = Schema::try_parse(literal); schema && schema->space != "aten") {
                operations[schema->name].emplace_back(without_namespace(literal));
            }
        }
    }
    return operations;
}

}  // namespace khub
