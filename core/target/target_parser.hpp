#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

namespace khub {

inline constexpr std::size_t max_target_bytes = std::size_t{1} << 20;
/// The longest chain of tags, named targets and hosts that refer to each other.
inline constexpr std::size_t max_target_depth = 16;

/// From a tag's name to its target, as JSON. Outside tests, this is `Catalog::tags`.
using TagTable = std::map<std::string, Value, std::less<>>;

/// Reads targets in all their spellings. Errors are `Errc::invalid_input`.
class TargetParser {
public:
    /// `kinds` and `tags` must outlive the parser. `named` is a project's `[targets]`, whose
    /// members are strings or tables; an `@file` in one of them is relative to `named_folder`.
    TargetParser(const KindSource& kinds, const TagTable& tags, Value named = Value::object(),
                 fs::path named_folder = {});

    /// Reads JSON, `@file` or `BASE(,KEY=VALUE)*` as one machine, which is one target unless the
    /// JSON is `{"targets": [...]}`. If BASE stands for several targets, each pair applies to the
    /// targets whose kind has that option.
    [[nodiscard]] std::vector<Target> parse(std::string_view spec) const;
    /// Like `parse`, for a value that is a string, a JSON object or a TOML table.
    [[nodiscard]] std::vector<Target> read(const Value& value) const;

private:
    const KindSource* kinds_;
    const TagTable* tags_;
    Value named_;
    fs::path named_folder_;
};

}  // namespace khub
