#include <fmt/format.h>

#include <array>

#include "sdk/compilers.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

/// As variant names spell it.
std::string normal_machine(std::string_view text) {
    std::string name = to_lower(text);
    if (name == "amd64" || name == "x64" || name == "x86-64") {
        return "x86_64";
    }
    if (name == "arm64" || name == "arm64e") {
        return "aarch64";
    }
    return name;
}

/// The system that a word names, or starts with as in `darwin23.1`.
std::optional<std::string> normal_os(std::string_view text) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 4> names{
        {{"linux", "linux"}, {"darwin", "darwin"}, {"macos", "darwin"}, {"windows", "windows"}}};
    for (const auto& [spelling, name] : names) {
        if (to_lower(text).starts_with(spelling)) {
            return std::string(name);
        }
    }
    return std::nullopt;
}

void normalize_machine(Value& target, const std::string& given) {
    const Strings known{"x86_64", "aarch64", "ppc64le", "riscv64", "s390x", "loongarch64"};
    const std::string machine = normal_machine(given);
    if (!contains(known, machine)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a known `machine`", given))
            .with_note(fmt::format("the machines are {}", join(known, ", ")))
            .with_hint(did_you_mean(machine, known));
    }
    target.set("machine", machine);
}

void take_from_triple(Value& target, const char* attribute, const std::string& implied) {
    const std::string given = target.optional_string(attribute).value_or(implied);
    if (given != implied) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is `{}`, but `mtriple` is `{}`", attribute, given,
                                target.at("mtriple").as_string()));
    }
    target.set(attribute, implied);
}

/// `+avx2` in LLVM's spelling becomes `feature.avx2`.
void take_features(Value& target) {
    for (const std::string& item : target.strings_or_empty("mattr")) {
        if (item.size() < 2 || (item.front() != '+' && item.front() != '-')) {
            throw Error(Errc::invalid_input,
                        fmt::format("an item of `mattr` is `+NAME` or `-NAME`, not `{}`", item));
        }
        constexpr std::array<std::pair<std::string_view, std::string_view>, 7> renamed{
            {{"neon", "asimd"},
             {"dotprod", "asimddp"},
             {"fullfp16", "asimdhp"},
             {"avx512vnni", "avx512_vnni"},
             {"avx512bf16", "avx512_bf16"},
             {"avx512fp16", "avx512_fp16"},
             {"avxvnni", "avx_vnni"}}};
        std::string name = replace_all(replace_all(item.substr(1), "-", "_"), ".", "_");
        for (const auto& [theirs, ours] : renamed) {
            name = name == theirs ? ours : name;
        }
        if (target.find("feature." + name) == nullptr) {
            target.set("feature." + name, item.front() == '+');
        }
    }
}

}  // namespace

Value describe(const Value& /*request*/) {
    Value options = Value::array({
        option("machine", "string", "the instruction set: x86_64, aarch64"),
        option("os", "string", "linux, darwin or windows"),
        option("glibc", "version", "the C library's version"),
        option("glibcxx", "version", "the highest GLIBCXX version of libstdc++"),
        option("macos", "version", "the version of macOS"),
        option("num-cores", "integer", "logical cores"),
        option("page_size", "integer", "bytes in a page of memory; it varies on aarch64"),
        option("mtriple", "string", "an LLVM triple, which gives machine and os"),
        option("mattr", "strings", "LLVM's +NAME and -NAME, which give features"),
    });
    for (const char* name : {"mcpu", "mfloat-abi", "mabi", "jit"}) {
        options.push_back(option(name, "string", "TVM's; carried along"));
    }
    options.push_back(option("cl-opt", "strings", "TVM's; carried along"));
    for (const char* name : {"opt-level", "vector-width"}) {
        options.push_back(option(name, "integer", "TVM's; carried along"));
    }
    for (const char* end : {"", "-nnan", "-ninf", "-nsz", "-arcp", "-contract", "-reassoc"}) {
        options.push_back(
            option(fmt::format("fast-math{}", end), "boolean", "TVM's; carried along"));
    }
    return Value::object({{"kind", "cpu"},
                          {"aliases", Strings{"llvm"}},
                          {"summary", "CPUs, and the host of every other kind"},
                          {"device_type", 1},
                          {"keys", Strings{"cpu"}},
                          {"options", options}});
}

Value normalize(const Value& request) {
    Value target = request.at("target");
    const Strings triple = split(target.optional_string("mtriple").value_or(""), '-');
    // A triple may name a machine that no kernel is built for.
    if (const auto machine = target.optional_string("machine"); machine && machine != triple[0]) {
        normalize_machine(target, *machine);
    }
    if (const auto os = target.optional_string("os")) {
        if (!normal_os(*os)) {
            throw Error(Errc::invalid_input,
                        fmt::format("`os` must be linux, darwin or windows, not `{}`", *os));
        }
        target.set("os", normal_os(*os));
    }
    if (!triple.front().empty()) {
        take_from_triple(target, "machine", normal_machine(triple.front()));
    }
    for (const std::string& part : triple) {
        if (const auto os = normal_os(part)) {
            take_from_triple(target, "os", *os);
        }
    }
    take_features(target);
    return Value::object({{"target", target}});
}

// Code may choose its instructions at run time, so the features that a build needs cannot be read
// from it. Its publisher states them as a predicate.
Value judge(const Value& request) {
    Assessment assessment{.code = "native"};
    assessment.judge_floors(OfferedBuild(request), request.at("target"));
    return assessment.to_answer();
}

Value install(const Value& request) {
    return StagedFiles(request).to_answer();
}

Value toolchain(const Value& request) {
    const Value* pinned = request.find("pinned");
    const auto cxx =
        pinned != nullptr ? Strings{pinned->at("cxx").as_string()} : find_compiler("CXX", "c++");
    if (!cxx) {
        throw Error(Errc::failure, "there is no C++ compiler: `c++` is not in PATH")
            .with_hint("install one, such as Debian's `g++`, or name one in CXX");
    }
    const std::string version = ask_compiler(*cxx + Strings{"--version"});
    const Strings common = Strings{"-O3", "-DNDEBUG", "-fPIC"} + relative_path_flags(request);
    const std::string standard =
        fmt::format("-std=gnu++{}", request.at("cxx_standard").as_integer());

    const Value cxx_language = Value::object(
        {{"extensions", Strings{".cpp", ".cc", ".cxx"}},
         {"command", *cxx + common + Strings{standard} + private_statics_flags(version) +
                         users_flags(request, "CXXFLAGS")},
         {"flags", "cxx"}});
    const Value c_language = Value::object(
        {{"extensions", Strings{".c"}},
         {"command", *cxx + Strings{"-x", "c"} + common + users_flags(request, "CFLAGS")}});
    return Value::object({{"identity", version},
                          {"languages", Value::array({cxx_language, c_language})},
                          {"defines", Strings{"CPU_KERNEL"}},
                          {"linker", *cxx + Strings{"-shared"} + users_flags(request, "LDFLAGS")}});
}

}  // namespace khub::plugin
