#include "author/build/toolchain.hpp"

#include <fmt/format.h>

namespace khub {
namespace {

Language read_language(const Value& value) {
    Language language;
    language.extensions = value.at("extensions").as_strings();
    language.command = value.at("command").as_strings();
    const auto flags = value.optional_string("flags");
    if (flags == "cxx" || flags == "device") {
        language.flags = flags == "cxx" ? Language::Flags::cxx : Language::Flags::device;
    }
    language.unsafe_in_paths = value.optional_string("unsafe_in_paths").value_or("");
    language.bare_dollars = value.optional_bool("bare_dollars").value_or(false);
    language.translate = value.strings_or_empty("translate");
    return language;
}

Toolchain ask_one(const Backend& backend, const Value& request) {
    const auto answer = backend.toolchain(request);
    if (!answer) {
        throw Error(Errc::failure, fmt::format("the `{}` backend cannot compile", backend.name()))
            .with_note(fmt::format("its plugin, `{}`, has no toolchain", backend.path().string()))
            .with_hint("build this backend with kernel-builder; `khub publish` takes its output");
    }
    Toolchain toolchain;
    if (const auto version = answer->optional_string("toolkit")) {
        toolchain.toolkit = Version::parse(*version);
    }
    toolchain.identity = answer->optional_string("identity").value_or("");
    for (const Value& language : answer->items_or_empty("languages")) {
        toolchain.languages.push_back(read_language(language));
    }
    toolchain.defines = answer->strings_or_empty("defines");
    toolchain.includes = answer->strings_or_empty("includes");
    toolchain.linker = answer->strings_or_empty("linker");
    toolchain.link_flags = answer->strings_or_empty("link_flags");
    for (const Value& kernel : answer->items_or_empty("kernels")) {
        toolchain.kernels.push_back({kernel.strings_or_empty("archs"),
                                     kernel.strings_or_empty("flags"),
                                     kernel.optional_bool("fits").value_or(true)});
    }
    toolchain.kernels.resize(request.at("kernels").items().size());
    return toolchain;
}

}  // namespace

Toolchain Toolchain::ask(const Backends& backends, const std::string& backend,
                         const Value& request) {
    const Backend& plugin = backends.require(backend);
    Toolchain host = ask_one(backends.host(), request);
    if (plugin.kind().is_host) {
        return host;
    }
    Toolchain toolchain = ask_one(plugin, request);
    toolchain.identity += "\n" + host.identity;
    toolchain.languages.insert(toolchain.languages.end(), host.languages.begin(),
                               host.languages.end());
    if (toolchain.linker.empty()) {
        toolchain.linker = host.linker;
    }
    return toolchain;
}

const Language* Toolchain::language_of(const fs::path& file) const {
    for (const Language& language : languages) {
        if (contains(language.extensions, file.extension().string())) {
            return &language;
        }
    }
    return nullptr;
}

}  // namespace khub
