#include "format/license.hpp"

#include <algorithm>

namespace khub {
namespace {

/// Splits the text into lower-case words. Each parenthesis is a word of its own.
Strings license_words(std::string_view text) {
    std::string spaced = replace_all(replace_all(to_lower(text), "(", " ( "), ")", " ) ");
    std::ranges::replace_if(spaced, [](char c) { return c == '\t' || c == '\n'; }, ' ');
    Strings words = split(spaced, ' ');
    std::erase(words, "");
    return words;
}

/// Reads an SPDX expression, and works out whether a list of licences satisfies it.
class LicenseExpression {
public:
    LicenseExpression(std::string_view text, const Strings& allowed)
        : words_(text.size() <= max_license_bytes ? license_words(text) : Strings()) {
        for (const std::string& entry : allowed) {
            allowed_.push_back(join(license_words(entry), " "));
        }
        is_satisfied_ = read_alternatives(0);
        is_valid_ = is_valid_ && next_ == words_.size();
    }

    [[nodiscard]] bool is_compound() const { return is_valid_ && words_.size() > 1; }
    /// Text that is not an SPDX expression, such as `Apache License 2.0`, is allowed if the list
    /// has that same text.
    [[nodiscard]] bool is_allowed() const {
        return (is_valid_ && is_satisfied_) ||
               (!words_.empty() && contains(allowed_, join(words_, " ")));
    }

private:
    bool take(std::string_view word) {
        const bool found = next_ < words_.size() && words_[next_] == word;
        next_ += found ? 1 : 0;
        return found;
    }

    std::string take_id() {
        if (next_ == words_.size() || contains(Strings{"and", "or", "with"}, words_[next_]) ||
            words_[next_].find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-+:") !=
                std::string::npos) {
            is_valid_ = false;
            return {};
        }
        return words_[next_++];
    }

    bool read_alternatives(int depth) {
        bool any = false;
        do {
            bool all = true;
            do {
                all &= read_term(depth);
            } while (take("and"));
            any |= all;
        } while (take("or"));
        return any;
    }

    bool read_term(int depth) {
        if (depth < max_license_depth && take("(")) {
            const bool inner = read_alternatives(depth + 1);
            is_valid_ &= take(")");
            return inner;
        }
        const std::string id = take_id();
        // A `WITH` exception may take rights away, so allowing `X` does not allow `X WITH Y`.
        const std::string exception = take("with") ? " with " + take_id() : "";
        return contains(allowed_, id + exception) ||
               (id.ends_with('+') && contains(allowed_, id.substr(0, id.size() - 1) + exception));
    }

    Strings words_;
    Strings allowed_;
    std::size_t next_ = 0;
    bool is_valid_ = true;
    bool is_satisfied_ = false;
};

}  // namespace

std::string license_or_unknown(const std::optional<std::string>& stated) {
    const std::string text(trim(stated.value_or("")));
    return contains(Strings{"", "noassertion", "unknown"}, to_lower(text))
               ? std::string(unknown_license)
               : text;
}

bool is_license_expression(std::string_view text) {
    return LicenseExpression(text, {}).is_compound();
}

bool is_license_allowed(std::string_view license, const Strings& allowed) {
    return LicenseExpression(license, allowed).is_allowed();
}

std::optional<std::string> common_license_id(std::string_view license) {
    static const Strings ids = split(
        "0BSD AFL-3.0 AGPL-3.0 AGPL-3.0-only AGPL-3.0-or-later Apache-1.1 Apache-2.0 Artistic-2.0 "
        "BSD-2-Clause BSD-2-Clause-Patent BSD-3-Clause BSD-3-Clause-Clear BSD-4-Clause BSL-1.0 "
        "BUSL-1.1 CC-BY-4.0 CC-BY-NC-4.0 CC-BY-NC-ND-4.0 CC-BY-NC-SA-4.0 CC-BY-ND-4.0 CC-BY-SA-4.0 "
        "CC0-1.0 CDDL-1.0 ECL-2.0 Elastic-2.0 EPL-1.0 EPL-2.0 EUPL-1.2 GPL-2.0 GPL-2.0-only "
        "GPL-2.0-or-later GPL-3.0 GPL-3.0-only GPL-3.0-or-later ISC LGPL-2.1 LGPL-2.1-only "
        "LGPL-2.1-or-later LGPL-3.0 LGPL-3.0-only LGPL-3.0-or-later MIT MIT-0 MPL-2.0 MS-PL NCSA "
        "OSL-3.0 PostgreSQL PSF-2.0 SSPL-1.0 Unlicense UPL-1.0 WTFPL Zlib",
        ' ');
    const auto found = std::ranges::find(ids, to_lower(license),
                                         [](const std::string& id) { return to_lower(id); });
    return found != ids.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace khub
