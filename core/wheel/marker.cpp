#include "wheel/marker.hpp"

#include "environment/import_path.hpp"
#include "scan/package_version.hpp"

namespace khub {
namespace {

class MarkerReader {
public:
    MarkerReader(std::string_view text, const MarkerValues& values)
        : rest_(text), values_(values) {}

    std::optional<bool> read() {
        const bool holds = any_of(0);
        return is_valid_ && trim(rest_).empty() ? std::optional(holds) : std::nullopt;
    }

private:
    struct Operand {
        /// Empty for a literal.
        std::string_view variable;
        std::string text;
    };

    bool take(std::string_view word) {
        rest_ = trim(rest_);
        const bool is_there = is_valid_ && rest_.starts_with(word);
        rest_.remove_prefix(is_there ? word.size() : 0);
        return is_there;
    }

    bool any_of(int depth) {
        bool holds = all_of(depth);
        while (take("or")) {
            holds |= all_of(depth);
        }
        return holds;
    }

    bool all_of(int depth) {
        bool holds = term(depth);
        while (take("and")) {
            holds &= term(depth);
        }
        return holds;
    }

    bool term(int depth) {
        is_valid_ &= depth <= max_marker_depth;
        if (take("(")) {
            const bool holds = any_of(depth + 1);
            is_valid_ &= take(")");
            return holds;
        }
        const Operand left = operand();
        for (const char* sign : {"===", "==", "!=", "~=", "<=", ">=", "<", ">", "in"}) {
            if (take(sign)) {
                return compare(left, sign, operand());
            }
        }
        is_valid_ &= take("not") && take("in");
        return !compare(left, "in", operand());
    }

    Operand operand() {
        for (const char* quote : {"\"", "'"}) {
            if (take(quote)) {
                Operand literal{{}, std::string(rest_.substr(0, rest_.find(quote)))};
                rest_.remove_prefix(literal.text.size());
                is_valid_ &= take(quote);
                return literal;
            }
        }
        const auto found =
            values_.find(rest_.substr(0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz_")));
        if (found == values_.end()) {
            is_valid_ = false;
            return {};
        }
        rest_.remove_prefix(found->first.size());
        return {found->first, found->second};
    }

    static bool compare(const Operand& left, const std::string& sign, const Operand& right) {
        if (sign == "in") {
            return contains(right.text, left.text);
        }
        const std::string_view variable = left.variable.empty() ? right.variable : left.variable;
        const auto version = PackageVersion::try_parse(left.text);
        const auto wanted = VersionSpecifiers::try_parse(sign + right.text);
        if (variable.ends_with("_version") && version && wanted) {
            return wanted->allows(*version);
        }
        const bool is_equal = variable == "extra" ? normalized_distribution_name(left.text) ==
                                                        normalized_distribution_name(right.text)
                                                  : left.text == right.text;
        // Strings that are not versions have no order, so `<` is false and `<=` means `==`.
        return sign == "!=" ? !is_equal : is_equal && sign.ends_with('=');
    }

    std::string_view rest_;
    const MarkerValues& values_;
    bool is_valid_ = true;
};

}  // namespace

std::optional<bool> evaluate_marker(std::string_view marker, const MarkerValues& values) {
    return trim(marker).empty() ? true : MarkerReader(marker, values).read();
}

}  // namespace khub
