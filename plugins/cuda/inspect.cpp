#include "binary/elf_file.hpp"
#include "cuda/fatbin.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

constexpr std::string_view first_driver_with_zstd = "12.4";

Value code_entry(const Fatbin::Arch& arch, std::string_view kind) {
    return Value::object({{"arch", arch.to_string()}, {"kind", kind}});
}

}  // namespace

Value inspect(const Value& request) {
    const std::string& path = request.at("file").as_string();
    const MappedFile file(path);
    if (!ElfFile::is_elf(file.bytes())) {
        return Value::object();
    }
    const ElfFile library(file.bytes(), path);
    const auto section = library.find_section(".nv_fatbin");
    const Fatbin fatbin = section ? Fatbin::read(*section) : Fatbin{};

    Value code = Value::array();
    std::optional<Version> newest_ptx;
    for (const auto& [arch, found] : fatbin.code) {
        if (found.sass) {
            code.push_back(code_entry(arch, "sass"));
        }
        if (found.ptx) {
            code.push_back(code_entry(arch, "ptx").set("version", found.ptx->to_string()));
            newest_ptx = std::max(newest_ptx, found.ptx);
        }
        if (found.lto) {
            code.push_back(code_entry(arch, "lto"));
        }
    }
    Value answer = Value::object({{"code", code}});
    if (const Strings archs = fatbin.archs(); !archs.empty()) {
        answer.set("archs", archs);
    }
    if (newest_ptx) {
        answer.set("floors", Value::object({{"ptx", newest_ptx->to_string()}}));
    }
    if (fatbin.zstd_sass) {
        answer.set("driver", first_driver_with_zstd);
    }
    return answer;
}

}  // namespace khub::plugin
