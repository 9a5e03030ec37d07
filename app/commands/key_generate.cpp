#include <fmt/format.h>

#include "author/publish/signing.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct KeyGenerateOptions {
    std::string name = "khub";
};

int run_key_generate(const KeyGenerateOptions& options, Services& /*services*/, Console& console) {
    const KeyFiles files = generate_key_files(options.name);
    console.result(Value::object({{"private_key", files.private_key.string()},
                                  {"public_key", files.public_key.string()},
                                  {"signer", files.signer},
                                  {"encrypted", files.encrypted}}));
    console.line(fmt::format("private key: {} ({}; keep it secret)", files.private_key.string(),
                             files.encrypted ? "encrypted" : "not encrypted"));
    console.line("public key:  " + files.public_key.string());
    console.line("signer:      " + files.signer);
    console.note(fmt::format("Sign with `khub publish --key {}`, and give users the public key",
                             shell_quote(files.private_key.string())));
    return 0;
}

}  // namespace

void define_key_generate(Command& root) {
    const auto options = std::make_shared<KeyGenerateOptions>();
    root.add_to_group("key", "generate", "Make a key pair for signing builds")
        .example("khub key generate keys/acme")
        .argument(
            "NAME", &options->name,
            "Writes NAME.key and NAME.pub (default: khub); KHUB_KEY_PASSWORD encrypts the first")
        .runs(options, run_key_generate);
}

}  // namespace khub
