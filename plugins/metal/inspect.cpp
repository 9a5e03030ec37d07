#include "base/files.hpp"
#include "binary/macho_file.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {

// Metal code names no GPU. What limits it is the oldest macOS that its library was built for.
Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    Value answer = Value::object();
    if (MachOFile::is_macho(file.bytes())) {
        if (const auto macos = MachOFile(file.bytes(), path).minimum_macos()) {
            answer.set("floors", Value::object({{"macos", macos->to_string()}}));
        }
    }
    return answer;
}

}  // namespace khub::plugin
