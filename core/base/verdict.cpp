#include "base/verdict.hpp"

#include <algorithm>

namespace khub {

std::string_view to_string(Verdict verdict) {
    return verdict == Verdict::yes ? "yes" : verdict == Verdict::unproven ? "unproven" : "no";
}

Verdict parse_verdict(std::string_view text) {
    for (const Verdict verdict : {Verdict::yes, Verdict::unproven, Verdict::no}) {
        if (to_string(verdict) == text) {
            return verdict;
        }
    }
    throw Error(Errc::invalid_input,
                fmt::format("`{}` is not a verdict: expected yes, no or unproven", text));
}

void Judgement::add(Verdict verdict, std::string topic, std::string text) {
    Reason reason{verdict, std::move(topic), std::move(text)};
    if (std::find(reasons.begin(), reasons.end(), reason) == reasons.end()) {
        reasons.push_back(std::move(reason));
    }
}

void Judgement::merge(const Judgement& other) {
    for (const Reason& reason : other.reasons) {
        add(reason.verdict, reason.topic, reason.text);
    }
}

Verdict Judgement::verdict() const {
    Verdict worst = Verdict::yes;
    for (const Reason& reason : reasons) {
        worst = std::max(worst, reason.verdict);
    }
    return worst;
}

Strings Judgement::texts() const {
    Strings all;
    for (const Reason& reason : reasons) {
        all.push_back(reason.text);
    }
    return all;
}

Strings Judgement::texts(Verdict verdict) const {
    Strings matching;
    for (const Reason& reason : reasons) {
        if (reason.verdict == verdict) {
            matching.push_back(reason.text);
        }
    }
    return matching;
}

Value write_reasons(const Judgement& judgement) {
    Value reasons = Value::array();
    for (const Reason& reason : judgement.reasons) {
        reasons.push_back(Value::object({{"verdict", to_string(reason.verdict)},
                                         {"topic", reason.topic},
                                         {"text", reason.text}}));
    }
    return reasons;
}

Judgement read_reasons(const std::vector<Value>& reasons) {
    Judgement judgement;
    for (const Value& reason : reasons) {
        judgement.add(parse_verdict(reason.at("verdict").as_string()),
                      reason.optional_string("topic").value_or("device"),
                      reason.at("text").as_string());
    }
    return judgement;
}

}  // namespace khub
