#include <array>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "base/json.hpp"
#include "khub/backend.h"
#include "sdk/plugin.hpp"

namespace khub::plugin {

Value unsupported() {
    return Value::object({{"unsupported", true}});
}

// A plugin's own definition replaces the weak one.

[[gnu::weak]] Value normalize(const Value& /*request*/) {
    return unsupported();
}

[[gnu::weak]] Value inspect(const Value& /*request*/) {
    return unsupported();
}

[[gnu::weak]] Value install(const Value& /*request*/) {
    return unsupported();
}

[[gnu::weak]] Value toolchain(const Value& /*request*/) {
    return unsupported();
}

namespace {

Value dispatch(std::string_view name, const char* request_json) {
    using Call = std::pair<std::string_view, Value (*)(const Value&)>;
    static constexpr std::array<Call, 7> calls{{{"describe", describe},
                                                {"normalize", normalize},
                                                {"probe", probe},
                                                {"judge", judge},
                                                {"inspect", inspect},
                                                {"install", install},
                                                {"toolchain", toolchain}}};
    for (const auto& [call_name, call] : calls) {
        if (call_name == name) {
            return call(parse_json(request_json, "the request"));
        }
    }
    return unsupported();
}

Value failure(const Error& error) {
    return Value::object({{"error", Value::object({{"code", to_string(error.code())},
                                                   {"message", error.message()},
                                                   {"notes", error.notes()},
                                                   {"hint", error.hint()}})}});
}

Value answer(std::string_view name, const char* request_json) {
    try {
        return dispatch(name, request_json);
    } catch (const Error& error) {
        return failure(error);
    } catch (const std::exception& error) {
        return failure(Error(Errc::failure, error.what()));
    }
}

}  // namespace
}  // namespace khub::plugin

uint32_t khub_backend_abi_version() {
    return KHUB_BACKEND_ABI_VERSION;
}

char* khub_backend_call(const char* name, const char* request_json) {
    try {
        return strdup(khub::to_json(khub::plugin::answer(name, request_json)).c_str());
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

void khub_backend_free(char* answer) {
    std::free(answer);
}
