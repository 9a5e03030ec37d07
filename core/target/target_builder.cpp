#include "target/target_builder.hpp"

namespace khub {
namespace {

bool is_attribute(std::string_view key) {
    return key != "kind" && key != "tag" && key != "keys" && key != "host";
}

bool is_feature(std::string_view key) {
    return key.starts_with(feature_prefix) && key.size() > feature_prefix.size();
}

/// The members that are attributes, each checked against its option.
Value checked_attributes(const TargetKind& kind, const Value& config) {
    Value attributes = Value::object();
    for (const Value& member : config.members()) {
        if (!is_attribute(member.key()) || member.is_null()) {
            continue;
        }
        if (!is_feature(member.key())) {
            const TargetOption* option = kind.find_option(member.key());
            if (option == nullptr) {
                throw unknown_option(kind, member);
            }
            require_option_type(*option, member);
        }
        attributes.append(member.key(), member);
    }
    return attributes;
}

Strings keys_of(const TargetKind& kind, const Value& config) {
    Strings keys;
    for (std::string& key : config.strings_or_empty("keys")) {
        add_unique(keys, std::move(key));
    }
    if (auto device = config.optional_string("device")) {
        add_unique(keys, std::move(*device));
    }
    if (config.find("keys") == nullptr) {
        for (const std::string& key : kind.default_keys) {
            add_unique(keys, key);
        }
    }
    return keys;
}

Target build_host(const KindSource& kinds, const Value* config) {
    if (config == nullptr) {
        return Target(require_kind(kinds, host_kind));
    }
    const TargetKind& kind = require_kind(kinds, config->at("kind"));
    if (!kind.is_host) {
        throw config->at("kind").error(
            fmt::format("a host must be of the kind `{}`, not `{}`", host_kind, kind.name));
    }
    return build_target(kinds, *config);
}

}  // namespace

const TargetKind& require_kind(const KindSource& kinds, const Value& name) {
    if (const TargetKind* kind = kinds.find_kind(to_lower(name.as_string()))) {
        return *kind;
    }
    const Strings known = kinds.kind_names();
    const std::string suggestion = did_you_mean(name.as_string(), known);
    throw name.error(fmt::format("no plugin offers the kind `{}`", name.as_string()))
        .with_note(known.empty() ? "khub found no plugins at all"
                                 : fmt::format("the kinds are {}", join(known, ", ")))
        .with_hint(suggestion.empty()
                       ? fmt::format("put `khub-backend-{}.so` in a folder on KHUB_PLUGIN_PATH",
                                     name.as_string())
                       : suggestion);
}

Error unknown_option(const TargetKind& kind, const Value& member) {
    if (member.key() == "from_device") {
        return member.key_error("`from_device` asks for a probe, which a given target never does")
            .with_hint("save `khub target probe --json` to a file, and give `--target @FILE`");
    }
    Strings known;
    for (const auto* list : {&kind.options, &common_options()}) {
        for (const TargetOption& option : *list) {
            add_unique(known, option.name);
        }
    }
    std::string hint = did_you_mean(member.key(), known);
    if (hint.empty()) {
        hint = fmt::format("`khub target kinds {}` says what each means", kind.name);
    }
    return member.key_error(fmt::format("a {} target has no option `{}`", kind.name, member.key()))
        .with_note(fmt::format("its options are {}, and any `feature.NAME`", join(known, ", ")))
        .with_hint(hint);
}

Target build_target(const KindSource& kinds, const Value& config) {
    if (config.members().size() > max_target_members) {
        throw config.error(fmt::format("a target has at most {} members", max_target_members));
    }
    const TargetKind& kind = require_kind(kinds, config.at("kind"));
    Value attributes = checked_attributes(kind, config);
    const Value* host = config.find("host");
    if (kind.is_host && host != nullptr) {
        // A CPU is its own host. If TVM wrote a separate `host`, use it only for missing
        // attributes.
        const Target added = build_host(kinds, host);
        for (const Value& attribute : added.attributes().members()) {
            if (attributes.find(attribute.key()) == nullptr) {
                attributes.set(attribute.key(), attribute);
            }
        }
    }

    Target target(kind);
    target.set_tag(config.optional_string("tag").value_or("")).set_keys(keys_of(kind, config));
    const Value normal =
        checked_attributes(kind, kinds.normalize(kind, attributes.set("kind", kind.name)));
    for (const Value& attribute : normal.members()) {
        target.set(attribute.key(), attribute);
    }
    for (const TargetOption& option : kind.options) {
        if (target.find(option.name) == nullptr) {
            target.set(option.name, option.default_value);
        }
    }
    if (!kind.is_host) {
        target.set_host(build_host(kinds, host));
    }
    return target;
}

}  // namespace khub
