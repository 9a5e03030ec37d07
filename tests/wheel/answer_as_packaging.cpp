// Reads a JSON list of questions, each a list of words, and prints a list of answers. What is not
// valid gives null.

#include "base/files.hpp"
#include "base/json.hpp"
#include "scan/package_metadata.hpp"
#include "wheel/marker.hpp"
#include "wheel/wheel_name.hpp"

namespace khub {
namespace {

Value answer_about_wheel(const Strings& words) {
    const auto name = WheelName::try_parse(words[1]);
    if (!name) {
        return {};
    }
    const WheelPlatform platform{words[2], Version::parse(words[3]), words[4] == "t",
                                 Version::parse(words[5])};
    return Value::array({name->project, name->version.to_string(), name->tags.rank(platform)});
}

Value answer(const Strings& words) {
    const std::string& kind = words.front();
    const auto version = PackageVersion::try_parse(words.back());
    if (kind == "version") {
        return version ? Value::array({version->to_string(), version->is_prerelease()}) : Value();
    }
    if (kind == "order") {
        const PackageVersion first = PackageVersion::try_parse(words[1]).value();
        return first < version.value() ? -1 : first == *version ? 0 : 1;
    }
    if (kind == "allows") {
        const auto wanted = VersionSpecifiers::try_parse(words[1]);
        return wanted ? Value::array({wanted->allows(version.value()), wanted->names_prerelease()})
                      : Value();
    }
    if (kind == "marker") {
        MarkerValues values;
        for (std::size_t index = 2; index + 1 < words.size(); index += 2) {
            values[words[index]] = words[index + 1];
        }
        return evaluate_marker(PackageRequirement::try_parse(words[1]).value().marker, values);
    }
    return answer_about_wheel(words);
}

}  // namespace
}  // namespace khub

int main(int argc, char** argv) {
    using namespace khub;
    if (argc != 2) {
        return 2;
    }
    const Value questions = parse_json(read_file(argv[1]), argv[1]);
    Value answers = Value::array();
    for (const Value& question : questions.items()) {
        answers.push_back(answer(question.as_strings()));
    }
    fmt::print("{}\n", to_json(answers));
}
