#include "base/reasons.hpp"

namespace khub {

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
