#include "binary/elf_file.hpp"
#include "rocm/offload_bundle.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

std::string_view kind_of(std::string_view target) {
    if (contains(target, "spirv")) {
        return "spirv";
    }
    return contains(target, "-generic") ? "generic" : "native";
}

}  // namespace

Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    if (!ElfFile::is_elf(file.bytes())) {
        return Value::object();
    }
    const ElfFile library(file.bytes(), path);
    if (library.find_section(".rocm_kpack_ref")) {
        return Value::object({{"unreadable", "its device code lies in separate `.kpack` files"}});
    }
    const auto section = library.find_section(".hip_fatbin");
    const Strings targets = section ? read_offload_targets(*section) : Strings{};

    Value code = Value::array();
    for (const std::string& target : targets) {
        code.push_back(Value::object({{"arch", target}, {"kind", kind_of(target)}}));
    }
    Value answer = Value::object({{"code", code}});
    if (!targets.empty()) {
        answer.set("archs", targets);
    }
    return answer;
}

}  // namespace khub::plugin
