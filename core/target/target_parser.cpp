#include "target/target_parser.hpp"

#include <algorithm>
#include <array>

#include "target/target_builder.hpp"

namespace khub {
namespace {

constexpr std::size_t max_machine_targets = 256;
constexpr std::size_t max_attribute_bytes = 4096;
/// Limits the total work when each name refers to several other names.
constexpr std::size_t max_target_steps = 4096;

constexpr std::string_view host_prefix = "host.";
constexpr std::array<std::string_view, 5> host_shorthands{"machine", "os", "glibc", "glibcxx",
                                                          "macos"};

/// The host attribute that `key` stands for, if any: `glibc` for `host.glibc` or `glibc`.
std::optional<std::string_view> host_attribute(std::string_view key) {
    if (key.starts_with(host_prefix)) {
        return key.substr(host_prefix.size());
    }
    const bool is_shorthand =
        std::find(host_shorthands.begin(), host_shorthands.end(), key) != host_shorthands.end();
    return is_shorthand ? std::optional(key) : std::nullopt;
}

std::optional<bool> boolean_of(std::string_view text) {
    const std::string word = to_lower(text);
    return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

std::optional<std::int64_t> integer_of(std::string_view text) {
    return text.starts_with("0x") ? parse_integer(text.substr(2), 16) : parse_integer(text);
}

/// Converts the text of `KEY=TEXT` to the option's type. `option` is nullptr for a feature.
Value typed_value(const TargetOption* option, std::string_view key, std::string_view text) {
    const auto boolean = boolean_of(text);
    const auto integer = integer_of(text);
    if (option == nullptr) {
        return boolean ? Value(*boolean) : integer ? Value(*integer) : Value(text);
    }
    const auto refusal = [&](std::string_view wanted) {
        return Error(Errc::invalid_input,
                     fmt::format("`{}` must be {}, not `{}`", key, wanted, text));
    };
    switch (option->type) {
        case OptionType::boolean:
            if (!boolean && text != "0" && text != "1") {
                throw refusal("`true` or `false`");
            }
            return boolean.value_or(text == "1");
        case OptionType::integer:
            if (!integer) {
                throw refusal("a whole number");
            }
            return *integer;
        case OptionType::strings:
            throw refusal("a list").with_hint("write the target as JSON, which has lists");
        default:
            return text;
    }
}

/// Turns every spelling into flat objects with a `kind`, looking up names and tags on the way.
class Expander {
public:
    using Configs = std::vector<Value>;

    Expander(const KindSource& kinds, const TagTable& tags, const Value& named,
             const fs::path& named_folder)
        : kinds_(kinds), tags_(tags), named_(named), named_folder_(named_folder) {}

    Configs machine(const Value& value, std::size_t depth) {
        if (depth > max_target_depth) {
            throw value.error(
                fmt::format("tags, names and hosts lead on more than {} times; is there a loop?",
                            max_target_depth));
        }
        if (++steps_ > max_target_steps) {
            throw value.error(fmt::format("tags, names and hosts lead to over {} targets in all",
                                          max_target_steps));
        }
        if (value.is_string()) {
            return from_text(trim(value.as_string()), value, depth);
        }
        if (!value.is_object()) {
            throw value.error("a target must be a string or an object");
        }
        const Value* listed = value.find("targets");
        if (listed == nullptr) {
            return {from_object(value, depth)};
        }
        value.refuse_unknown_keys({"targets", "backends"});
        if (listed->items().empty() || listed->items().size() > max_machine_targets) {
            throw listed->error(
                fmt::format("`targets` must hold 1 to {} targets", max_machine_targets));
        }
        Configs configs;
        for (const Value& item : listed->items()) {
            configs.push_back(single(item, depth + 1));
        }
        return configs;
    }

private:
    Value single(const Value& value, std::size_t depth) {
        Configs configs = machine(value, depth);
        if (configs.size() != 1) {
            throw value.error("one target is needed here, not a machine with several");
        }
        return std::move(configs.front());
    }

    Configs from_text(std::string_view text, const Value& origin, std::size_t depth) {
        if (text.empty()) {
            throw origin.error("the target is empty");
        }
        if (text.starts_with('{') || text.starts_with('[')) {
            return machine(parse_json(text, "the target"), depth + 1);
        }
        if (text.starts_with('@')) {
            const fs::path path =
                (open_names_.empty() ? fs::path() : named_folder_) / text.substr(1);
            return machine(read_user_json(path, max_target_bytes), depth + 1);
        }
        const Strings parts = split(text, ',');
        Configs configs = from_base(trim(parts.front()), origin, depth);
        Strings seen;
        for (std::size_t index = 1; index < parts.size(); ++index) {
            try {
                apply_pair(configs, parts[index], seen, depth);
            } catch (const Error& error) {
                throw origin.error(error.message())
                    .with_notes(error.notes())
                    .with_hint(error.hint());
            }
        }
        return configs;
    }

    Configs from_base(std::string_view base, const Value& origin, std::size_t depth) {
        // In a definition such as `cpu = "cpu,torch=2.13"`, the inner `cpu` means the kind, not the
        // named target that is being read.
        if (const Value* named = named_.find(base); named && !contains(open_names_, base)) {
            open_names_.emplace_back(base);
            Configs configs = machine(*named, depth + 1);
            open_names_.pop_back();
            return configs;
        }
        if (auto tagged = from_tag(base, depth)) {
            return {std::move(*tagged)};
        }
        if (kinds_.find_kind(to_lower(base)) != nullptr) {
            return {Value::object({{"kind", base}})};
        }
        throw unknown_base(base, origin, "a target of the project, a tag or a kind");
    }

    std::optional<Value> from_tag(std::string_view name, std::size_t depth) {
        const auto found = tags_.find(to_lower(name));
        if (found == tags_.end()) {
            return std::nullopt;
        }
        Value config = single(found->second, depth + 1);
        config.set("tag", found->first);
        return config;
    }

    [[nodiscard]] Error unknown_base(std::string_view base, const Value& origin,
                                     std::string_view wanted) const {
        Strings known = kinds_.kind_names();
        const std::string kinds = join(known, ", ");
        std::string hint;
        for (const auto& [tag, config] : tags_) {
            known.push_back(tag);
            if (hint.empty() && tag.ends_with("/" + to_lower(base))) {
                hint = fmt::format("did you mean `{}`?", tag);
            }
        }
        for (const Value& named : named_.members()) {
            known.push_back(named.key());
        }
        if (hint.empty()) {
            hint = guess_base(base, known);
        }
        return origin.error(fmt::format("`{}` is not {}", base, wanted))
            .with_note(fmt::format("the kinds are {}; plugins add others", kinds))
            .with_hint(hint.empty() ? "`khub target list` shows the tags; a target is written as "
                                      "in `nvidia/h100,torch=2.13,cuda=13.0`"
                                    : hint);
    }

    [[nodiscard]] std::string guess_base(std::string_view base, const Strings& known) const {
        constexpr std::size_t most_guesses = 4;
        const std::string word = to_lower(base);
        if (contains(word, "=")) {
            const auto& named = named_.members();
            return fmt::format("a target starts with the machine, as in `{},{}`",
                               named.empty() ? "nvidia/h100" : named.front().key(), base);
        }
        Strings longer;
        for (const auto& [tag, config] : tags_) {
            const Value* arch = config.is_object() ? config.find("arch") : nullptr;
            if (arch != nullptr && arch->is_string() && arch->as_string() == word &&
                config.find("kind") != nullptr) {
                return fmt::format("for any device of that arch, write `{},arch={}`",
                                   config.at("kind").as_string(), word);
            }
            if (tag.starts_with(word) || contains(tag, "/" + word)) {
                longer.push_back(tag);
            }
        }
        return !longer.empty() && longer.size() <= most_guesses
                   ? fmt::format("did you mean `{}`?", join(longer, "` or `"))
                   : did_you_mean(base, known);
    }

    Value from_object(const Value& object, std::size_t depth) {
        if (object.members().size() > max_target_members) {
            throw object.error(fmt::format("a target has at most {} members", max_target_members));
        }
        Value config = Value::object();
        if (const Value* kind = object.find("kind")) {
            config.set("kind", *kind).set("tag", object.optional_string("tag"));
        } else if (const Value* tag = object.find("tag")) {
            auto tagged = from_tag(tag->as_string(), depth);
            if (!tagged) {
                throw unknown_base(tag->as_string(), *tag, "a tag");
            }
            config = std::move(*tagged);
        } else {
            throw object.error("a target needs a `kind` or a `tag`");
        }
        if (const Value* host = object.find("host")) {
            assign(config, "host", *host, depth);
        }
        for (const Value& member : object.members()) {
            if (member.key() != "kind" && member.key() != "tag" && member.key() != "host") {
                refuse_second_spelling(object, member);
                assign(config, member.key(), member, depth);
            }
        }
        return config;
    }

    static void refuse_second_spelling(const Value& object, const Value& member) {
        const auto name = host_attribute(member.key());
        const Value* host = object.find("host");
        const Value* twin = name && host && host->is_object() ? host->find(*name) : nullptr;
        if (name && twin == nullptr) {
            twin = object.find(std::string(host_prefix).append(*name));
        }
        if (twin != nullptr && !(*twin == member)) {
            throw member.key_error(
                fmt::format("`{}` is given twice: here, and in `host`", member.key()));
        }
    }

    [[nodiscard]] const TargetKind& kind_of(const Value& config) const {
        return require_kind(kinds_, config.at("kind"));
    }

    /// Every attribute is stored through this function, once for each reference to it, so these
    /// limits also bound all later work.
    void store(Value& config, std::string_view key, const Value& value) {
        const std::size_t bytes = key.size() + to_json(value).size();
        stored_bytes_ += bytes;
        if (bytes > max_attribute_bytes || stored_bytes_ > max_target_bytes) {
            throw value.error(
                fmt::format("a target's attribute holds at most {}, and all of them {}",
                            format_size(max_attribute_bytes), format_size(max_target_bytes)));
        }
        if (config.set(key, value).members().size() > max_target_members) {
            throw value.error(fmt::format("a target has at most {} members", max_target_members));
        }
    }

    void assign(Value& config, std::string_view key, const Value& value, std::size_t depth) {
        const auto name = host_attribute(key);
        if (name && !kind_of(config).is_host) {
            const Value* current = config.find("host");
            Value host = current != nullptr ? *current : Value::object({{"kind", host_kind}});
            assign(host, *name, value, depth);
            config.set("host", std::move(host));
        } else if (key == "feature" && value.is_object()) {
            // TOML reads `feature.avx2 = true` and `host.glibc = "2.35"` as tables.
            for (const Value& feature : value.members()) {
                store(config, std::string(feature_prefix) + feature.key(), feature);
            }
        } else if (key == "host" && value.is_object() && !value.find("kind") &&
                   !value.find("tag")) {
            for (const Value& member : value.members()) {
                assign(config, std::string(host_prefix) + member.key(), member, depth);
            }
        } else if (key == "host") {
            config.set("host", single(value, depth + 1));
        } else {
            store(config, name.value_or(key), value);
        }
    }

    void apply_pair(Configs& configs, std::string_view pair, Strings& seen, std::size_t depth) {
        const std::size_t equals = pair.find('=');
        const std::string_view key = trim(pair.substr(0, equals));
        const std::string_view text =
            equals == std::string_view::npos ? "" : trim(pair.substr(equals + 1));
        if (key.empty() || text.empty()) {
            throw Error(Errc::invalid_input,
                        fmt::format("expected KEY=VALUE after a comma, not `{}`", trim(pair)));
        }
        const auto on_host = host_attribute(key);
        const std::string_view name = on_host.value_or(key);
        const bool to_host = on_host || kind_of(configs.front()).is_host;
        const std::string spelling = std::string(to_host ? host_prefix : "").append(name);
        if (contains(seen, spelling)) {
            throw Error(Errc::invalid_input, fmt::format("`{}` is given twice", key));
        }
        seen.push_back(spelling);
        if (name == "kind" || name == "keys") {
            throw Error(Errc::invalid_input, fmt::format("`{}` cannot follow a comma", key))
                .with_hint("write the target as JSON");
        }

        const auto owner = [&](const Value& config) -> const TargetKind& {
            return on_host ? require_kind(kinds_, host_kind) : kind_of(config);
        };
        bool applied = false;
        for (Value& config : configs) {
            const TargetOption* option = owner(config).find_option(name);
            if (option != nullptr || name.starts_with(feature_prefix)) {
                assign(config, key, typed_value(option, key, text), depth);
                applied = true;
            } else if (key == "host" || key == "tag") {
                assign(config, key, text, depth);
                applied = true;
            }
        }
        if (!applied) {
            throw unknown_option(owner(configs.front()), Value::object({{name, text}}).at(name));
        }
    }

    const KindSource& kinds_;
    const TagTable& tags_;
    const Value& named_;
    const fs::path& named_folder_;
    Strings open_names_;
    std::size_t steps_ = 0;
    std::size_t stored_bytes_ = 0;
};

}  // namespace

TargetParser::TargetParser(const KindSource& kinds, const TagTable& tags, Value named,
                           fs::path named_folder)
    : kinds_(&kinds),
      tags_(&tags),
      named_(named.is_null() ? Value::object() : std::move(named)),
      named_folder_(std::move(named_folder)) {}

std::vector<Target> TargetParser::parse(std::string_view spec) const {
    return read(Value(spec));
}

std::vector<Target> TargetParser::read(const Value& value) const {
    std::vector<Target> targets;
    for (const Value& config : Expander(*kinds_, *tags_, named_, named_folder_).machine(value, 0)) {
        targets.push_back(build_target(*kinds_, config));
    }
    return targets;
}

}  // namespace khub
