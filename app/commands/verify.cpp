#include <fmt/format.h>

#include "author/publish/signing.hpp"
#include "command.hpp"
#include "install/inventory.hpp"
#include "installed_view.hpp"

namespace khub {
namespace {

struct VerifyArguments {
    Strings specs;
    FileSignature file;
};

int verify_one_file(const VerifyArguments& options, Services& services, Console& console) {
    if (options.file.file.empty() || !options.specs.empty()) {
        throw Error(
            Errc::usage,
            "`--bundle`, `--identity`, `--issuer` and `--key` go with `--file`, and with no SPEC")
            .with_hint("see `khub verify --help`");
    }
    FileSignature request = options.file;
    request.trusted_root = services.settings().trust_options().trusted_root;
    const std::string signer = verify_file_signature(request);
    console.result(Value::object({{"file", request.file}, {"signer", signer}}));
    console.line(fmt::format("{} is signed by {}", request.file, signer));
    return 0;
}

int run_verify(const VerifyArguments& options, Services& services, Console& console) {
    if (const FileSignature& file = options.file;
        !file.file.empty() || file.bundle || file.identity || file.issuer || file.key) {
        return verify_one_file(options, services, console);
    }
    const std::vector<InventoryEntry> inventory = take_inventory(services);
    std::vector<InventoryEntry> entries =
        options.specs.empty() ? inventory : std::vector<InventoryEntry>();
    for (const std::string& spec : options.specs) {
        const auto selected = select_installed(services, inventory, Spec::parse(spec));
        entries.insert(entries.end(), selected.begin(), selected.end());
    }
    Value kernels = Value::array();
    Strings notes;
    Strings damaged;
    for (const InventoryEntry& entry : entries) {
        const std::string name = entry.build.release().to_string();
        const auto [problems, signer] = verify_installed(services, entry);
        kernels.push_back(build_json(entry.build)
                              .set("signer", signer.empty() ? Value() : Value(signer))
                              .set("problems", problems));
        if (problems.empty()) {
            console.line(fmt::format("Verified {} ({}){}", name, entry.build.variant,
                                     signer.empty() ? "" : ", signed by " + signer));
            continue;
        }
        add_unique(damaged, name);
        notes.push_back(fmt::format("{}: {}", name, join(problems, "; ")));
    }
    console.result(Value::object({{"kernels", kernels}}));
    if (!damaged.empty()) {
        throw Error(Errc::integrity,
                    fmt::format("{} did not verify", count_of(damaged.size(), "kernel")))
            .with_notes(notes)
            .with_hint(fmt::format(
                "run `khub install {}`, or `khub sync` in a project; uninstall a copy first",
                shell_join(damaged)));
    }
    if (entries.empty()) {
        console.note("No kernels are installed");
    }
    return 0;
}

}  // namespace

void define_verify(Command& root) {
    auto options = std::make_shared<VerifyArguments>();
    root.add("verify", Section::using_kernels,
             "Hash installed kernels again, or check one file's signature")
        .example("khub verify")
        .example("khub verify --file metadata.json --key acme.pub")
        .argument("SPEC", &options->specs, "An installed kernel; with none, all of them")
        .option("--file", "FILE", &options->file.file, "Check this file's signature instead")
        .option("--bundle", "BUNDLE", &options->file.bundle,
                "Its Sigstore bundle (default: FILE.sigstore)")
        .option("--identity", "ID", &options->file.identity,
                "The e-mail address or workflow that must have signed it")
        .option("--issuer", "URL", &options->file.issuer, "Who vouches for that identity")
        .option("--key", "FILE", &options->file.key,
                "Or else the public key that must have signed it")
        .runs(options, run_verify);
}

}  // namespace khub
