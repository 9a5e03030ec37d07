#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "base/value.hpp"

namespace khub {

/// Whether a build runs somewhere, from best to worst.
enum class Verdict { yes, unproven, no };

std::string_view to_string(Verdict verdict);
/// Throws `Errc::invalid_input`.
Verdict parse_verdict(std::string_view text);

struct Reason {
    Verdict verdict = Verdict::no;
    /// The obstacle's kind, by which rejections are grouped: `machine`, `arch`, `driver`, ...
    std::string topic;
    std::string text;

    friend bool operator==(const Reason&, const Reason&) = default;
};

/// A verdict and its reasons. The worst reason decides; with none it is `yes`.
struct Judgement {
    std::vector<Reason> reasons;

    /// Ignores a reason that it already has.
    void add(Verdict verdict, std::string topic, std::string text);
    void merge(const Judgement& other);

    [[nodiscard]] Verdict verdict() const;
    [[nodiscard]] Strings texts() const;
    /// The texts of the reasons that have this verdict.
    [[nodiscard]] Strings texts(Verdict verdict) const;
};

/// A list of `{"verdict", "topic", "text"}`, the form used in plugins' answers and link records.
Value write_reasons(const Judgement& judgement);
/// Throws `Errc::invalid_input`. A reason without a topic has the topic `device`.
Judgement read_reasons(const std::vector<Value>& reasons);

}  // namespace khub
