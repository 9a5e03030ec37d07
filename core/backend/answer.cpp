#include "backend/answer.hpp"

#include <fmt/format.h>

#include "base/json.hpp"

namespace khub {
namespace {

Error reported_error(const Value& report) {
    Errc code = Errc::failure;
    for (const Errc known : {Errc::io, Errc::usage, Errc::invalid_input}) {
        if (report.optional_string("code") == to_string(known)) {
            code = known;
        }
    }
    return Error(code, report.at("message").as_string())
        .with_notes(report.strings_or_empty("notes"))
        .with_hint(report.optional_string("hint").value_or(""));
}

}  // namespace

std::optional<Value> read_answer(std::string_view text, std::string_view backend,
                                 std::string_view call_name) {
    std::optional<Error> reported;
    try {
        Value answer =
            parse_json(text, fmt::format("the {} plugin's answer to `{}`", backend, call_name));
        if (answer.optional_bool("unsupported").value_or(false)) {
            return std::nullopt;
        }
        if (answer.find("error") == nullptr) {
            return answer;
        }
        reported = reported_error(answer.at("error"));
    } catch (const Error& error) {
        throw error.with_code(Errc::failure);
    }
    throw Error(*reported);
}

}  // namespace khub
