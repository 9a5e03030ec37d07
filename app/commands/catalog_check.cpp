#include <fmt/format.h>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct CatalogCheckOptions {
    Strings files;
};

/// Loading a catalog leaves its tags unread, since their options belong to plugins.
void check_tags(const Catalog& catalog, const Backends& backends) {
    const TargetParser parser(backends, catalog.tags());
    std::vector<Error> faults;
    for (const auto& [tag, config] : catalog.tags()) {
        try {
            static_cast<void>(parser.parse(tag));
        } catch (const Error& error) {
            const std::string& source = catalog.source_of(Catalog::Section::targets, tag);
            faults.push_back(Error(Errc::invalid_input,
                                   fmt::format("the tag `{}` of {}: {}", tag, source,
                                               replace_all(error.message(), source + ": ", "")))
                                 .with_notes(error.notes())
                                 .with_hint(error.hint()));
        }
    }
    if (faults.size() == 1) {
        throw Error(faults.front());
    }
    if (!faults.empty()) {
        Strings messages;
        for (const Error& fault : faults) {
            messages.push_back(fault.message());
        }
        throw Error(Errc::invalid_input, fmt::format("{} tags are not valid", faults.size()))
            .with_notes(messages);
    }
}

int run_catalog_check(const CatalogCheckOptions& options, Services& services, Console& console) {
    std::vector<fs::path> files = services.settings().catalog_files();
    files.insert(files.end(), options.files.begin(), options.files.end());
    const Catalog catalog = Catalog::load(files);
    check_tags(catalog, services.backends());

    console.result(Value::object({{"files", Strings(files.begin(), files.end())},
                                  {"targets", catalog.tags().size()},
                                  {"aliases", catalog.aliases().size()},
                                  {"python_packages", catalog.python_packages().size()},
                                  {"operations", catalog.operations().size()}}));
    console.line(fmt::format(
        "The presets and {} agree: {} tags, {} aliases, {} Python packages, {}",
        count_of(files.size(), "file"), catalog.tags().size(), catalog.aliases().size(),
        catalog.python_packages().size(), count_of(catalog.operations().size(), "operation")));
    return 0;
}

}  // namespace

void define_catalog_check(Command& root) {
    const auto options = std::make_shared<CatalogCheckOptions>();
    root.add_to_group("catalog", "check", "Check that catalog files are valid and agree")
        .example("khub catalog check site.json")
        .argument("FILE", &options->files, "Checked together with the catalogs in use")
        .runs(options, run_catalog_check);
}

}  // namespace khub
