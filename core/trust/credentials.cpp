#include "trust/credentials.hpp"

#include <fmt/format.h>

#include <chrono>

#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

constexpr std::int64_t credentials_format = 1;
constexpr std::chrono::seconds lock_patience{10};

/// Returns an object that maps each origin to its token.
Value read_tokens(const fs::path& file) {
    const auto text = read_file_if_exists(file);
    if (!text) {
        return Value::object();
    }
    try {
        const Value document = parse_json(*text, file.string());
        if (document.at("format").as_integer() <= credentials_format) {
            Value tokens = Value::object();
            for (const Value& token : document.at("tokens").members()) {
                tokens.append(token.key(), token.as_string());
            }
            return tokens;
        }
    } catch (const Error&) {
        // The parser's own message could quote a token.
        throw Error(Errc::invalid_input, fmt::format("`{}` is damaged", file.string()))
            .with_hint("remove it, and run `khub auth login` again");
    }
    throw Error(Errc::invalid_input, fmt::format("`{}` was written by a newer khub", file.string()))
        .with_hint("upgrade khub");
}

void write_tokens(const fs::path& file, const Value& tokens) {
    AtomicFile output(file, 0600);
    output.write(
        to_pretty_json(Value::object({{"format", credentials_format}, {"tokens", tokens}})) + "\n");
    output.commit();
}

std::optional<FileLock> lock_for_writing(const fs::path& file) {
    make_folders(file.parent_path());
    return FileLock::acquire(fs::path(file).replace_extension(".lock"), lock_patience);
}

}  // namespace

std::optional<std::string> Credentials::token_for(std::string_view origin) const {
    return read_tokens(file_).optional_string(origin);
}

void Credentials::store(std::string_view origin, std::string_view token) const {
    const auto lock = lock_for_writing(file_);
    write_tokens(file_, read_tokens(file_).set(origin, token));
}

bool Credentials::remove(std::string_view origin) const {
    if (!token_for(origin)) {
        return false;
    }
    const auto lock = lock_for_writing(file_);
    Value tokens = read_tokens(file_);
    tokens.erase(origin);
    write_tokens(file_, tokens);
    return true;
}

}  // namespace khub
