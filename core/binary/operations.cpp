#include "binary/operations.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>

namespace khub {
namespace {

constexpr std::string_view tvm_ffi_prefix = "__tvm_ffi_";

bool is_word_letter(char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

bool starts_with_type(std::string_view text) {
    static constexpr std::array<std::string_view, 22> types{
        "Tensor", "int",     "float",   "bool",     "str",          "complex",
        "Scalar", "SymInt",  "SymBool", "SymFloat", "ScalarType",   "Generator",
        "Device", "Layout",  "Stream",  "Storage",  "MemoryFormat", "QScheme",
        "Dict",   "Dimname", "Any",     "__torch__"};
    text = trim(text);
    const std::string_view word(text.begin(),
                                std::find_if_not(text.begin(), text.end(), is_word_letter));
    return std::find(types.begin(), types.end(), word) != types.end();
}

/// Whether a list of parameters or results, from after its opening bracket, starts as Torch's do.
bool starts_like_list(std::string_view text) {
    text = trim(text);
    return text.starts_with(')') || text.starts_with('*') || text.starts_with('(') ||
           starts_with_type(text);
}

std::string_view without_namespace(std::string_view schema) {
    const std::size_t colons = schema.substr(0, schema.find('(')).rfind("::");
    return colons == std::string_view::npos ? schema : schema.substr(colons + 2);
}

/// The operation's name, if all of `text` has the shape `name(parameters) -> results`.
std::optional<std::string> schema_name(std::string_view text) {
    const std::size_t open = text.find('(');
    const std::size_t arrow = text.rfind("->");
    if (open == std::string_view::npos || arrow < open || text.starts_with("aten::") ||
        std::count(text.begin(), text.end(), '(') != std::count(text.begin(), text.end(), ')')) {
        return std::nullopt;
    }
    const std::string_view qualified = trim(text.substr(0, open));
    const std::string_view name = without_namespace(qualified);
    const std::string_view results = trim(text.substr(arrow + 2));
    const bool is_schema =
        !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
        std::all_of(qualified.begin(), qualified.end(),
                    [](char each) { return is_word_letter(each) || each == ':' || each == '.'; }) &&
        starts_like_list(text.substr(open + 1)) && trim(text.substr(0, arrow)).ends_with(')') &&
        (results.starts_with('(') ? starts_like_list(results.substr(1))
                                  : starts_with_type(results));
    return is_schema ? std::optional(std::string(name)) : std::nullopt;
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
            if (const auto name = schema_name(literal)) {
                operations[*name].emplace_back(without_namespace(literal));
            }
        }
    }
    return operations;
}

std::string normalize_schema(std::string_view schema) {
    std::string normal;
    bool after_space = false;
    char quote = 0;
    for (const char letter : without_namespace(schema)) {
        if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
            after_space = true;
            continue;
        }
        if (after_space && !normal.empty() && is_word_letter(normal.back()) &&
            is_word_letter(letter)) {
            normal += ' ';
        }
        if (letter == quote) {
            quote = 0;
        } else if (quote == 0 && (letter == '"' || letter == '\'')) {
            quote = letter;
        }
        normal += letter;
        after_space = false;
    }
    return normal;
}

}  // namespace khub
