#include "sdk/compilers.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {

Value toolchain(const Value& request) {
    const auto cxx = find_compiler("CXX", "c++");
    if (!cxx) {
        throw Error(Errc::failure, "there is no C++ compiler: `c++` is not in PATH")
            .with_hint("install one, such as Debian's `g++`, or name one in CXX");
    }
    const std::string version = ask_compiler(*cxx + Strings{"--version"});
    const Strings common = {"-O3", "-DNDEBUG", "-fPIC"};
    const std::string standard =
        fmt::format("-std=gnu++{}", request.at("cxx_standard").as_integer());

    const Value cxx_language = Value::object(
        {{"extensions", Strings{".cpp", ".cc", ".cxx"}},
         {"command", *cxx + common + Strings{standard} + private_statics_flags(version) +
                         words_of_variable("CXXFLAGS")},
         {"flags", "cxx"}});
    const Value c_language = Value::object(
        {{"extensions", Strings{".c"}},
         {"command", *cxx + Strings{"-x", "c"} + common + words_of_variable("CFLAGS")}});
    return Value::object({{"identity", version},
                          {"languages", Value::array({cxx_language, c_language})},
                          {"defines", Strings{"CPU_KERNEL"}},
                          {"linker", *cxx + Strings{"-shared"} + words_of_variable("LDFLAGS")}});
}

}  // namespace khub::plugin
