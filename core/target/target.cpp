#include "target/target.hpp"

namespace khub {

Target::Target(const TargetKind& kind)
    : kind_(kind.name), keys_(kind.default_keys), device_type_(kind.device_type) {}

int Target::device_type() const {
    return static_cast<int>(integer("target_device_type").value_or(device_type_));
}

std::optional<std::string> Target::string(std::string_view name) const {
    return attributes_.optional_string(name);
}

std::optional<Version> Target::version(std::string_view name) const {
    const Value* value = find(name);
    return value != nullptr ? std::optional(Version::parse(value->as_string())) : std::nullopt;
}

std::optional<std::int64_t> Target::integer(std::string_view name) const {
    return attributes_.optional_integer(name);
}

std::optional<bool> Target::boolean(std::string_view name) const {
    return attributes_.optional_bool(name);
}

Target& Target::set(std::string_view name, Value value) {
    if (value.is_null()) {
        attributes_.erase(name);
    } else {
        attributes_.set(name, std::move(value));
    }
    return *this;
}

Target& Target::set_on_host(std::string_view name, Value value) {
    if (!host_) {
        return set(name, std::move(value));
    }
    Target changed = *host_;
    changed.set(name, std::move(value));
    return set_host(std::move(changed));
}

Target& Target::set_host(Target host) {
    host_ = std::make_shared<const Target>(std::move(host));
    return *this;
}

Target& Target::set_tag(std::string tag) {
    tag_ = std::move(tag);
    return *this;
}

Target& Target::set_keys(Strings keys) {
    keys_ = std::move(keys);
    return *this;
}

Value Target::to_json() const {
    Value object = Value::object({{"kind", kind_}, {"tag", tag_}, {"keys", keys_}});
    for (const Value& attribute : attributes_.members()) {
        object.append(attribute.key(), attribute);
    }
    if (host_) {
        object.append("host", host_->to_json());
    }
    return object;
}

std::string Target::to_string() const {
    const std::string name = tag_.empty() ? string("model").value_or(kind_) : tag_;
    const auto detail = find("arch") != nullptr ? string("arch") : string("machine");
    return detail ? fmt::format("{} ({})", name, *detail) : name;
}

bool Target::operator==(const Target& other) const {
    return kind_ == other.kind_ && tag_ == other.tag_ && keys_ == other.keys_ &&
           attributes_ == other.attributes_ &&
           (host_ == other.host_ || (host_ && other.host_ && *host_ == *other.host_));
}

}  // namespace khub
