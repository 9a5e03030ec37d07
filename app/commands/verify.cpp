#include <fmt/format.h>

#include "author/publish/signing.hpp"
#include "command.hpp"
#include "install/inventory.hpp"
#include "install/trial_import.hpp"
#include "installed_view.hpp"

namespace khub {
namespace {

struct VerifyArguments {
    Strings specs;
    bool imports = false;
    FileSignature file;
};

int verify_one_file(const VerifyArguments& options, Services& services, Console& console) {
    if (options.file.file.empty() || !options.specs.empty() || options.imports) {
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
    Strings failed_imports;
    for (const InventoryEntry& entry : entries) {
        const std::string name = entry.build.release().to_string();
        const auto [problems, signer] = verify_installed(services, entry);
        Value kernel = build_json(entry.build)
                           .set("signer", signer.empty() ? Value() : Value(signer))
                           .set("problems", problems);
        // Code that did not verify is not run.
        const bool imports = options.imports && entry.link && problems.empty();
        const auto failure =
            imports ? try_import(services.require_python(), *entry.link) : std::nullopt;
        if (options.imports) {
            kernel.set("imported", imports ? Value(!failure) : Value())
                .set("import_error", failure ? Value(failure->error) : Value());
        }
        kernels.push_back(kernel);
        if (failure) {
            console.detail(failure->output);
            failed_imports.push_back(fmt::format("{}: {}", name, failure->error));
            continue;
        }
        if (problems.empty()) {
            console.line(
                fmt::format("Verified {}{} ({}){}{}", imports ? "and imported " : "", name,
                            entry.build.variant, signer.empty() ? "" : ", signed by " + signer,
                            options.imports && !imports ? "; it has no link to import" : ""));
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
            .with_notes(failed_imports)
            .with_hint(fmt::format(
                "run `khub install {}`, or `khub sync` in a project; uninstall a copy first",
                shell_join(damaged)));
    }
    if (!failed_imports.empty()) {
        throw Error(Errc::link_check,
                    fmt::format("{} did not import", count_of(failed_imports.size(), "kernel")))
            .with_notes(failed_imports)
            .with_hint("`-v` shows the tracebacks, and `khub doctor` what has changed");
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
        .example("khub verify --import")
        .example("khub verify --file metadata.json --key acme.pub")
        .argument("SPEC", &options->specs, "An installed kernel; with none, all of them")
        .flag("--import", options->imports,
              "Also import each linked kernel in a fresh Python, which runs its code")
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
