#include "author/build/step_record.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

constexpr int step_record_format = 1;

std::string hash_of_file(const fs::path& path) {
    return Hasher(HashKind::sha256).update_from_file(path).finish_hex();
}

}  // namespace

StepRecord::StepRecord(fs::path folder, const BuildStep& step, const std::string& toolchain)
    : folder_(std::move(folder)),
      step_(step),
      file_(folder_ / (step.output + ".json")),
      command_(sha256_hex(toolchain + shell_join(step.arguments))) {}

bool StepRecord::is_current() const {
    try {
        const Value record = parse_json(read_file(file_), file_.string());
        return record.at("format") == Value(step_record_format) &&
               record.at("command") == Value(command_) &&
               std::ranges::all_of(record.at("files").members(), [&](const Value& file) {
                   return hash_of_file(folder_ / file.key()) == file.as_string();
               });
    } catch (const Error&) {
        return false;
    }
}

void StepRecord::begin() {
    // Emptying the record invalidates it, and gives a start time from the same clock as the
    // sources' times.
    write_file(file_, "");
    began_ns_ = stamp_of(file_).value_or(FileStamp()).modified_ns;
}

void StepRecord::end(const Strings& unchanging) const {
    Value files = Value::object({{step_.output, hash_of_file(folder_ / step_.output)}});
    for (const std::string& path :
         read_depfile(read_file(folder_ / step_.depfile), step_.bare_dollars)) {
        if (std::ranges::any_of(unchanging,
                                [&](const auto& start) { return path.starts_with(start); })) {
            continue;
        }
        // The file changed while the compiler ran, so leave the record empty and compile again next
        // time.
        const auto stamp = stamp_of(folder_ / path);
        if (!stamp || stamp->modified_ns > began_ns_) {
            return;
        }
        files.set(path, hash_of_file(folder_ / path));
    }
    write_file(file_,
               to_json(Value::object(
                   {{"format", step_record_format}, {"command", command_}, {"files", files}})));
}

Strings read_depfile(std::string_view text, bool bare_dollars) {
    Strings words(1);
    for (std::size_t index = 0; index < text.size(); ++index) {
        const std::string_view pair = text.substr(index, 2);
        if (pair == "\\ " || pair == "\\#" || pair == "\\:" || (pair == "$$" && !bare_dollars)) {
            words.back() += text[++index];
        } else if (pair == "\\\n" || pair[0] == ' ' || pair[0] == '\n') {
            words.emplace_back();
        } else {
            words.back() += pair[0];
        }
    }
    std::erase(words, "");
    const auto colon =
        std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(':'); });
    words.erase(words.begin(), colon == words.end() ? colon : colon + 1);
    return words;
}

}  // namespace khub
