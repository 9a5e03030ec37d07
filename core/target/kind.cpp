#include "target/kind.hpp"

#include <algorithm>
#include <array>

#include "base/version.hpp"

namespace khub {
namespace {

constexpr std::array<std::string_view, 5> option_type_names{"string", "version", "integer",
                                                            "boolean", "strings"};
constexpr std::array<std::string_view, 3> toolkit_rule_names{"none", "same-major-minor-not-above",
                                                             "equal"};

template <typename Enum, std::size_t Count>
Enum read_choice(const Value& value, const std::array<std::string_view, Count>& names) {
    const auto found = std::find(names.begin(), names.end(), value.as_string());
    if (found == names.end()) {
        throw value.error(
            fmt::format("`{}` is not one of {}", value.as_string(), fmt::join(names, ", ")));
    }
    return static_cast<Enum>(found - names.begin());
}

TargetOption read_option(const Value& entry) {
    TargetOption option{entry.at("name").as_string(),
                        read_choice<OptionType>(entry.at("type"), option_type_names), Value(),
                        entry.optional_string("help").value_or("")};
    if (const Value* fallback = entry.find("default")) {
        require_option_type(option, *fallback);
        option.default_value = *fallback;
    }
    return option;
}

void require_version(const TargetOption& option, const Value& value) {
    if (value.is_integer() || value.is_real()) {
        throw value.error(fmt::format("`{}` is a version, which must be a string", option.name))
            .with_hint("put it in quotes: as a number, 2.10 would be 2.1");
    }
    if (!Version::try_parse(value.as_string())) {
        const auto prefix = Version::parse_prefix(value.as_string());
        throw value
            .error(fmt::format("`{}` must be numbers and dots, such as `2.13`, not `{}`",
                               option.name, value.as_string()))
            .with_hint(prefix ? fmt::format("write `{}={}`", option.name, prefix->to_string())
                              : "");
    }
}

}  // namespace

std::string_view to_string(OptionType type) {
    return option_type_names.at(static_cast<std::size_t>(type));
}

std::string_view to_string(ToolkitRule rule) {
    return toolkit_rule_names.at(static_cast<std::size_t>(rule));
}

void require_option_type(const TargetOption& option, const Value& value) {
    switch (option.type) {
        case OptionType::string:
            static_cast<void>(value.as_string());
            break;
        case OptionType::version:
            require_version(option, value);
            break;
        case OptionType::integer:
            static_cast<void>(value.as_size());
            break;
        case OptionType::boolean:
            static_cast<void>(value.as_bool());
            break;
        case OptionType::strings:
            static_cast<void>(value.as_strings());
            break;
    }
}

Value TargetOption::to_json() const {
    Value entry = Value::object({{"name", name}, {"type", to_string(type)}, {"help", help}});
    if (!default_value.is_null()) {
        entry.set("default", default_value);
    }
    return entry;
}

TargetKind TargetKind::parse(const Value& description) {
    TargetKind kind;
    kind.name = description.at("kind").as_string();
    kind.aliases = description.strings_or_empty("aliases");
    kind.summary = description.optional_string("summary").value_or("");
    kind.device_type = static_cast<int>(description.at("device_type").as_size());
    kind.default_keys = description.strings_or_empty("keys");
    kind.variant_token = description.optional_string("variant_token").value_or(kind.name);
    kind.built_into_torch = description.optional_bool("built_into_torch").value_or(false);
    kind.is_host = kind.name == host_kind;
    for (const Value& entry : description.items_or_empty("options")) {
        kind.options.push_back(read_option(entry));
    }
    if (const Value* toolkit = description.find("toolkit")) {
        kind.toolkit_attribute = toolkit->at("attribute").as_string();
        kind.toolkit_rule = read_choice<ToolkitRule>(toolkit->at("rule"), toolkit_rule_names);
        const TargetOption* option = kind.find_option(kind.toolkit_attribute);
        if (option == nullptr || option->type != OptionType::version) {
            throw toolkit->error(
                fmt::format("the toolkit's attribute `{}` must be an option of the type `version`",
                            kind.toolkit_attribute));
        }
    }
    return kind;
}

Value TargetKind::to_json() const {
    Value listed = Value::array();
    for (const TargetOption& option : options) {
        listed.push_back(option.to_json());
    }
    Value description = Value::object({{"kind", name},
                                       {"aliases", aliases},
                                       {"summary", summary},
                                       {"device_type", device_type},
                                       {"keys", default_keys},
                                       {"variant_token", variant_token},
                                       {"built_into_torch", built_into_torch},
                                       {"options", listed}});
    if (!toolkit_attribute.empty()) {
        description.set("toolkit", Value::object({{"attribute", toolkit_attribute},
                                                  {"rule", to_string(toolkit_rule)}}));
    }
    return description;
}

const TargetOption* TargetKind::find_option(std::string_view option) const {
    for (const auto* list : {&options, &common_options()}) {
        for (const TargetOption& candidate : *list) {
            if (candidate.name == option) {
                return &candidate;
            }
        }
    }
    return nullptr;
}

const std::vector<TargetOption>& common_options() {
    static const std::vector<TargetOption> options{
        {"torch", OptionType::version, {}, "Torch's version"},
        {"torch_prerelease", OptionType::boolean, {}, "Torch is a nightly or a snapshot"},
        {"cxx11_abi", OptionType::boolean, {}, "Torch uses the C++11 ABI"},
        {"tvm_ffi", OptionType::version, {}, "the version of apache-tvm-ffi"},
        {"mlx", OptionType::boolean, {}, "MLX is installed"},
        {"python", OptionType::version, {}, "Python's version"},
        {"free_threaded", OptionType::boolean, {}, "Python runs without the GIL"},
        {"model", OptionType::string, {}, "the product's name"},
        {"integrated", OptionType::boolean, {}, "the device is part of the CPU's package"},
        {"device", OptionType::string, {}, "one more key"},
        {"libs", OptionType::strings, {}, "TVM's external libraries"},
        {"target_device_type", OptionType::integer, {}, "replaces the kind's DLPack device type"},
    };
    return options;
}

}  // namespace khub
