#include <fmt/format.h>

#include "author/publish/signing.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct SignOptions {
    std::string folder = ".";
    std::string key;
};

int run_sign(const SignOptions& options, Services& services, Console& console) {
    const SignedFolder result = sign_folder(options.folder, options.key, services, console);
    console.result(Value::object({{"signer", result.signer},
                                  {"variants", result.variants},
                                  {"changed", !result.changed.empty()}}));
    console.line(
        fmt::format("{} signed by {}", count_of(result.variants.size(), "build"), result.signer));
    for (const std::string& variant : result.variants) {
        console.line(
            fmt::format("  {}{}", variant, contains(result.changed, variant) ? "" : " (already)"));
    }
    return 0;
}

}  // namespace

void define_sign(Command& root) {
    const auto options = std::make_shared<SignOptions>();
    root.add("sign", Section::authors, "Sign a folder of builds with a key")
        .example("khub sign . --key acme.key")
        .argument("DIR", &options->folder, "The kernel's folder, or a folder of builds")
        .option("--key", "FILE", &options->key, "The private key; KHUB_KEY_PASSWORD opens it")
        .required()
        .runs(options, run_sign);
}

}  // namespace khub
