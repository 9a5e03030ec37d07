#include "scan/report.hpp"

namespace khub {
namespace {

template <typename WriteReasons>
Value write_report(const PackageReport& report, WriteReasons reasons_of) {
    const auto with_verdict = [&](Value object, const Judgement& judgement) {
        return object.set("verdict", to_string(judgement.verdict()))
            .set("reasons", reasons_of(judgement));
    };
    Value libraries = Value::array();
    for (const LibraryReport& library : report.libraries) {
        libraries.push_back(
            with_verdict(Value::object({{"path", library.path}}), library.judgement));
    }
    const auto or_null = [](const std::string& text) {
        return text.empty() ? Value() : Value(text);
    };
    return with_verdict(
               Value::object({{"name", report.name}, {"version", or_null(report.version)}}),
               report.judgement)
        .set("fix", or_null(report.fix))
        .set("environment", or_null(report.environment))
        .set("libraries", std::move(libraries));
}

}  // namespace

Value PackageReport::to_value() const {
    return write_report(*this, [](const Judgement& found) { return Value(found.texts()); });
}

Value PackageReport::to_memo() const {
    return write_report(*this, write_reasons);
}

PackageReport PackageReport::from_memo(const Value& memo) {
    PackageReport report{memo.at("name").as_string(), memo.optional_string("version").value_or(""),
                         memo.optional_string("environment").value_or(""),
                         read_reasons(memo.at("reasons").items()),
                         memo.optional_string("fix").value_or("")};
    for (const Value& library : memo.at("libraries").items()) {
        report.libraries.push_back(
            {library.at("path").as_string(), read_reasons(library.at("reasons").items())});
    }
    return report;
}

}  // namespace khub
