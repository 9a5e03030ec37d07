#include <fmt/format.h>

#include <string>
#include <vector>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "base/value.hpp"
#include "catalog/catalog.hpp"
#include "catalog/catalog_file.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

/// An entry of any section, for the `catalog` commands.
struct CatalogItem {
    std::string section;
    std::string name;
    std::string source;
    Value entry;
    /// One line for a table.
    std::string summary;

    [[nodiscard]] Value to_json() const;
};

std::string summary_of(const Value& tag) {
    if (tag.is_string()) {
        return tag.as_string();
    }
    const Value* arch = tag.find("arch");
    const std::string base = (tag.find("kind") ? tag.at("kind") : tag.at("tag")).as_string();
    return arch != nullptr && arch->is_string() ? base + ",arch=" + arch->as_string() : base;
}

std::string summary_of(const Alias& alias) {
    return alias.repo.to_string();
}

std::string summary_of(const PythonPackage& package) {
    return package.distribution;
}

std::string summary_of(const Operation& operation) {
    Strings forms;
    for (const OperationForm& form : operation.forms) {
        forms.push_back(form.shape + form.format);
    }
    return join(forms, " | ");
}

std::string summary_of(const DistributionHabits& habits) {
    const Value entry = entry_json(habits);
    Strings keys;
    for (const Value& member : entry.members()) {
        keys.push_back(member.key());
    }
    return join(keys, ", ");
}

std::string summary_of(const PinnedTool& tool) {
    return fmt::format("{} {}", tool.tool, tool.version.to_string());
}

std::string summary_of(const WheelMakers& makers) {
    Strings urls;
    for (const WheelPlace& place : makers.places) {
        urls.push_back(place.url);
    }
    return join(urls.empty() ? makers.spellings : urls, ", ");
}

Value CatalogItem::to_json() const {
    return Value::object(
        {{"section", section}, {"name", name}, {"source", source}, {"entry", entry}});
}

Strings catalog_sections() {
    return {"targets",       "aliases",    "python_packages", "operations",
            "distributions", "toolchains", "wheels",          "presets"};
}

/// By section, then by name. The presets' items hold their whole documents.
std::vector<CatalogItem> catalog_items(const Catalog& catalog) {
    const Strings sections = catalog_sections();
    std::vector<CatalogItem> items;
    const auto add = [&](Catalog::Section section, const auto& entries) {
        for (const auto& [name, entry] : entries) {
            items.push_back({sections.at(static_cast<std::size_t>(section)), name,
                             catalog.source_of(section, name), entry_json(entry),
                             summary_of(entry)});
        }
    };
    add(Catalog::Section::targets, catalog.tags());
    add(Catalog::Section::aliases, catalog.aliases());
    add(Catalog::Section::python_packages, catalog.python_packages());
    add(Catalog::Section::operations, catalog.operations());
    add(Catalog::Section::distributions, catalog.distributions());
    add(Catalog::Section::toolchains, catalog.toolchains());
    add(Catalog::Section::wheels, catalog.wheels());
    for (const auto& [name, text] : compiled_presets()) {
        const Value document = parse_json(text, name);
        Strings parts;
        for (const Value& member : document.members()) {
            if (member.key() != "version") {
                parts.push_back(member.key());
            }
        }
        items.push_back({sections.back(), name, "khub", document, join(parts, ", ")});
    }
    return items;
}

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

void define_catalog_check(Command& root) {
    const auto options = std::make_shared<CatalogCheckOptions>();
    root.add_to_group("catalog", "check", "Check that catalog files are valid and agree")
        .example("khub catalog check site.json")
        .argument("FILE", &options->files, "Checked together with the catalogs in use")
        .runs(options, run_catalog_check);
}

struct CatalogListOptions {
    std::optional<std::string> section;
};

int run_catalog_list(const CatalogListOptions& options, Services& services, Console& console) {
    Value entries = Value::array();
    std::vector<Strings> rows;
    for (const CatalogItem& item : catalog_items(services.catalog())) {
        if (options.section.value_or(item.section) == item.section) {
            entries.push_back(item.to_json());
            rows.push_back({item.section, item.name, item.summary});
        }
    }
    console.result(Value::object({{"entries", entries}}));
    console.table({"Section", "Name", "Is"}, rows);
    return 0;
}

void define_catalog_list(Command& root) {
    const auto options = std::make_shared<CatalogListOptions>();
    root.add_to_group("catalog", "list", "List the catalog's entries")
        .example("khub catalog list aliases")
        .argument("SECTION", &options->section, "Only this section")
        .choices(catalog_sections())
        .runs(options, run_catalog_list);
}

struct CatalogShowOptions {
    std::string name;
};

int run_catalog_show(const CatalogShowOptions& options, Services& services, Console& console) {
    Value entries = Value::array();
    Strings known;
    for (const CatalogItem& item : catalog_items(services.catalog())) {
        known.push_back(item.name);
        // Scripts take one entry for an alias. `catalog list wheels` has the project of its name.
        const bool is_hidden =
            item.section == "wheels" && services.catalog().find_alias(item.name) != nullptr;
        if (to_lower(item.name) == to_lower(options.name) && !is_hidden) {
            entries.push_back(item.to_json());
            console.line(fmt::format("{} in {}, from {}", item.name, item.section, item.source));
            console.line(to_pretty_json(item.entry));
        }
    }
    if (entries.items().empty()) {
        const std::string suggestion = did_you_mean(options.name, known);
        throw Error(Errc::not_found, fmt::format("the catalog has no `{}`", options.name))
            .with_hint(suggestion.empty() ? "`khub catalog list` shows what it has" : suggestion);
    }
    console.result(Value::object({{"entries", entries}}));
    return 0;
}

void define_catalog_show(Command& root) {
    const auto options = std::make_shared<CatalogShowOptions>();
    root.add_to_group("catalog", "show", "Show an entry or a preset, and where it came from")
        .example("khub catalog show flash-attn")
        .argument("NAME", &options->name, "A tag, alias, Python package, operation or preset")
        .required()
        .runs(options, run_catalog_show);
}

}  // namespace

void define_catalog(Command& root) {
    define_catalog_check(root);
    define_catalog_list(root);
    define_catalog_show(root);
}

}  // namespace khub
