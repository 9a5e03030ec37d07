#include "runtime/signature.hpp"

#include <algorithm>

#include "runtime/dlpack.hpp"

namespace khub {
namespace {

using Kind = SchemaType::Kind;

bool has_type(const khub_value& value, const SchemaType& type);

bool items_have_type(const khub_value& list, const SchemaType& type) {
    if (list.kind != KHUB_LIST || (list.count != 0 && list.as.items == nullptr)) {
        return false;
    }
    const std::span items(list.as.items, list.count);
    if (type.kind == Kind::tuple) {
        return std::ranges::equal(items, type.elements, has_type);
    }
    return type.size.value_or(list.count) == list.count &&
           std::ranges::all_of(
               items, [&](const khub_value& item) { return has_type(item, type.elements[0]); });
}

[[gnu::noinline]] bool has_type(const khub_value& value, const SchemaType& type) {
    switch (type.kind) {
        case Kind::tensor:
            return value.kind == KHUB_TENSOR;
        case Kind::integer:
            return value.kind == KHUB_INT;
        case Kind::real:
            return value.kind == KHUB_FLOAT || value.kind == KHUB_INT;
        case Kind::boolean:
            return value.kind == KHUB_BOOL;
        case Kind::string:
            return value.kind == KHUB_STRING;
        case Kind::scalar:
            return value.kind == KHUB_FLOAT || value.kind == KHUB_INT || value.kind == KHUB_BOOL;
        case Kind::data_type:
            return value.kind == KHUB_DTYPE;
        case Kind::device:
            return value.kind == KHUB_DEVICE;
        case Kind::opaque:
            return value.kind == KHUB_POINTER || type.name == "Any";
        case Kind::optional:
            return value.kind == KHUB_NONE || has_type(value, type.elements[0]);
        case Kind::list:
        case Kind::tuple:
            break;
    }
    return items_have_type(value, type);
}

/// A bit mask of the value kinds that always match the type, whatever the value holds.
std::uint32_t kinds_of(const SchemaType& type) {
    std::uint32_t kinds = 0;
    for (khub_value value = khub_none(); value.kind < KHUB_LIST; ++value.kind) {
        kinds |= has_type(value, type) ? 1U << value.kind : 0;
    }
    return kinds;
}

std::string describe(const khub_value& value) {
    constexpr std::string_view by_kind[] = {"none",    "an int",   "a bool",
                                            "a float", "a string", "a tensor",
                                            "a dtype", "a device", "a pointer"};
    if (value.kind == KHUB_LIST) {
        return "a list of " + count_of(value.count, "item") + " that do not fit";
    }
    return std::string(value.kind >= 0 && value.kind < KHUB_LIST ? by_kind[value.kind]
                                                                 : "of no known kind");
}

/// Nothing for a constant that only Torch knows, such as `Mean`.
std::optional<khub_value> constant_of(const Value& constant) {
    switch (constant.type()) {
        case Value::Type::null:
            return khub_none();
        case Value::Type::boolean:
            return khub_bool(constant.as_bool());
        case Value::Type::integer:
            return khub_int(constant.as_integer());
        case Value::Type::real:
            return khub_float(constant.as_real());
        case Value::Type::string:
            return khub_string(constant.as_string().c_str());
        case Value::Type::object:
            if (const auto dtype = parse_dtype(constant.at("name").as_string())) {
                return khub_dtype_value(*dtype);
            }
            break;
        case Value::Type::array:
            break;
    }
    return std::nullopt;
}

}  // namespace

CallSignature::CallSignature(Schema schema)
    : schema_(std::move(schema)), text_(schema_.to_string()) {
    constexpr std::int64_t most_repeats = 64;
    for (const SchemaParameter& parameter : schema_.parameters) {
        const std::optional<Value>& given = parameter.default_value;
        std::optional<khub_value> value = given ? constant_of(*given) : std::nullopt;
        if (given && parameter.type.kind == Kind::list) {
            std::vector<khub_value>& items = default_lists_.emplace_back();
            if (value) {
                // `int[2] stride=1` means [1, 1].
                items.assign(std::min(parameter.type.size.value_or(0), most_repeats), *value);
            } else if (given->is_array()) {
                for (const Value& item : given->items()) {
                    items.push_back(constant_of(item).value_or(khub_none()));
                }
            }
            value = khub_list(items.data(), items.size());
        }
        plain_kinds_.push_back(kinds_of(parameter.type));
        defaults_.push_back(value.value_or(khub_none()));
        const bool is_absent_tensor = value && parameter.type.kind == Kind::tensor;
        if (!is_absent_tensor && (!value || !has_type(*value, parameter.type))) {
            required_ = defaults_.size();
        }
    }
}

bool CallSignature::takes_count(std::size_t count) const {
    return count >= required_ && (count <= plain_kinds_.size() || schema_.more_parameters);
}

std::size_t CallSignature::first_misfit(std::span<const khub_value> arguments) const {
    const std::size_t count = std::min(arguments.size(), plain_kinds_.size());
    for (std::size_t index = 0; index < count; ++index) {
        const auto kind = static_cast<std::uint32_t>(arguments[index].kind);
        const bool is_plain = kind < KHUB_LIST && (plain_kinds_[index] >> kind & 1U) != 0;
        if (!is_plain && !has_type(arguments[index], parameters()[index].type)) {
            return index;
        }
    }
    return arguments.size();
}

[[gnu::flatten]] bool CallSignature::fits(std::span<const khub_value> arguments) const {
    return takes_count(arguments.size()) && first_misfit(arguments) == arguments.size();
}

std::string CallSignature::explain(std::span<const khub_value> arguments) const {
    if (!takes_count(arguments.size())) {
        const std::size_t most = parameters().size();
        return fmt::format("`{}` takes {}{}, not {}", text_,
                           required_ < most ? fmt::format("{} to ", required_) : "",
                           count_of(most, "argument"), arguments.size());
    }
    const std::size_t index = first_misfit(arguments);
    return fmt::format("`{}` takes `{}` as argument {}, but it is {}", text_,
                       parameters()[index].to_string(), index, describe(arguments[index]));
}

}  // namespace khub
