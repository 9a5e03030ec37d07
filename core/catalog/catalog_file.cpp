#include "catalog/catalog_file.hpp"

#include <algorithm>

namespace khub {
namespace {

constexpr std::size_t max_name_bytes = 128;

bool is_letter_or_digit(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

}  // namespace

std::string checked_name(const std::string& name, std::string_view punctuation,
                         std::string_view what, const Value& place) {
    const auto is_allowed = [punctuation](char c) {
        return is_letter_or_digit(c) || punctuation.find(c) != std::string_view::npos;
    };
    if (name.empty() || name.size() > max_name_bytes ||
        !(is_letter_or_digit(name.front()) || name.front() == '_') ||
        !std::ranges::all_of(name, is_allowed)) {
        throw place.error(fmt::format("`{}` cannot be {}", name.substr(0, max_name_bytes), what))
            .with_note(fmt::format("it takes 1 to {} letters, digits and `{}`, a letter first",
                                   max_name_bytes, punctuation));
    }
    return name;
}

namespace {

std::string module_name(const Value& value, std::string_view punctuation) {
    std::string name = checked_name(value.as_string(), punctuation, "a Python module", value);
    for (const std::string& part : split(name, '.')) {
        if (part.empty() || (part.front() >= '0' && part.front() <= '9')) {
            throw value.error(fmt::format("`{}` cannot be a Python module", name));
        }
    }
    return name;
}

std::span<const Value> bounded(const std::vector<Value>& items, std::size_t limit) {
    if (items.size() > limit) {
        throw items.back().error(fmt::format("a list or table has more than {} entries", limit));
    }
    return items;
}

RepoId read_repo(const Value& value) {
    return parse_at(value, RepoId::parse);
}

StandIn read_stand_in(const Value& entry) {
    entry.refuse_unknown_keys({"import", "distribution", "version", "missing", "python_depends"});
    StandIn stand_in{
        module_name(entry.at("import"), "_"),
        checked_name(entry.at("distribution").as_string(), "_-.", "a distribution", entry),
        checked_name(entry.at("version").as_string(), ".+", "a version", entry),
        {}};
    for (const Value& module : bounded(entry.items_or_empty("missing"), max_catalog_list)) {
        stand_in.missing_modules.push_back(module_name(module, "_."));
    }
    for (const Value& name : bounded(entry.items_or_empty("python_depends"), max_catalog_list)) {
        stand_in.python_depends.push_back(
            checked_name(name.as_string(), "_-.", "a package's name", name));
    }
    return stand_in;
}

constexpr std::size_t max_alias_note_bytes = 500;

Alias read_alias(const Value& entry) {
    Alias alias{.name = to_lower(checked_name(entry.key(), "_-.", "an alias", entry))};
    if (entry.is_string()) {
        alias.repo = read_repo(entry);
        return alias;
    }
    entry.refuse_unknown_keys({"kernel", "related", "stand_in", "note"});
    alias.repo = read_repo(entry.at("kernel"));
    for (const Value& related : bounded(entry.items_or_empty("related"), max_catalog_list)) {
        alias.related.push_back(read_repo(related));
    }
    if (const Value* stand_in = entry.find("stand_in")) {
        alias.stand_in = read_stand_in(*stand_in);
    }
    alias.note = entry.optional_string("note").value_or("");
    if (alias.note.size() > max_alias_note_bytes || contains(alias.note, "\n")) {
        throw entry.at("note").error(
            fmt::format("a note is one line of at most {} bytes", max_alias_note_bytes));
    }
    return alias;
}

PythonPackage read_python_package(const Value& entry) {
    entry.refuse_unknown_keys({"distribution", "import", "backend"});
    PythonPackage package{
        checked_name(entry.key(), "_-.", "a package's name", entry),
        checked_name(entry.at("distribution").as_string(), "_-.", "a distribution", entry),
        std::nullopt, entry.optional_string("backend").value_or("")};
    if (const Value* module = entry.find("import")) {
        package.import_name = module_name(*module, "_.");
    }
    return package;
}

DistributionHabits read_habits(const Value& entry) {
    entry.refuse_unknown_keys({"loads", "on_use", "optional", "by_toolkit", "toolkit_variable",
                               "nearest_toolkit_since", "same_toolkit", "hidden_device_code"});
    require_at_most(max_catalog_list, entry, {"loads", "on_use", "optional"});
    DistributionHabits habits{
        .loads = entry.strings_or_empty("loads"),
        .on_use = entry.strings_or_empty("on_use"),
        .optional = entry.strings_or_empty("optional"),
        .by_toolkit = entry.optional_string("by_toolkit").value_or(""),
        .toolkit_variable = entry.optional_string("toolkit_variable").value_or(""),
        .same_toolkit = entry.optional_bool("same_toolkit").value_or(false),
        .hidden_device_code = entry.optional_bool("hidden_device_code").value_or(false)};
    if (!habits.by_toolkit.empty() && !contains(habits.by_toolkit, "{toolkit}")) {
        throw entry.at("by_toolkit").error("`by_toolkit` must have `{toolkit}` in it");
    }
    if (const Value* since = entry.find("nearest_toolkit_since")) {
        habits.nearest_toolkit_since = parse_at(*since, Version::parse);
    }
    return habits;
}

Value read_tag(const Value& entry) {
    if (!entry.is_string() && !(entry.is_object() && (entry.find("kind") || entry.find("tag")))) {
        throw entry.error(fmt::format(
            "the tag `{}` must be a string, or an object with a `kind` or a `tag`", entry.key()));
    }
    return entry;
}

const StockEntry& find_stock(std::span<const StockEntry> stock, const Value& name,
                             std::string_view what) {
    Strings known;
    for (const StockEntry& entry : stock) {
        if (entry.name == name.as_string()) {
            return entry;
        }
        known.emplace_back(entry.name);
    }
    throw name.error(fmt::format("unknown {} `{}`", what, name.as_string()))
        .with_note(fmt::format("the {}s are {}", what, join(known, ", ")))
        .with_hint(did_you_mean(name.as_string(), known));
}

OperationForm read_shape(const Value& shape) {
    return {.shape = std::string(find_stock(stock_shapes(), shape, "shape").name)};
}

OperationForm read_format(const Value& format) {
    if (trim(format.as_string()).empty()) {
        throw format.error("a `format` cannot be empty");
    }
    parse_at(format, Schema::parse);
    return {.format = format.as_string()};
}

std::vector<OperationForm> read_alternatives(const Value& entry, const std::string& name) {
    std::vector<OperationForm> forms;
    for (const Value& item : bounded(entry.at("alternatives").items(), max_catalog_list)) {
        item.refuse_unknown_keys({"shape", "format"});
        const Value* shape = item.find("shape");
        if ((shape == nullptr) == (item.find("format") == nullptr)) {
            throw item.error(fmt::format(
                "each alternative of `{}` must have either a `shape` or a `format`", name));
        }
        forms.push_back(shape != nullptr ? read_shape(*shape) : read_format(item.at("format")));
    }
    if (forms.size() < 2) {
        throw entry.error(fmt::format("`{}` needs two or more alternatives", name));
    }
    return forms;
}

template <typename Entry>
void add_once(ByName<Entry>& entries, const std::string& name, const Entry& entry,
              const Value& place) {
    if (!entries.emplace(name, entry).second) {
        throw place.error(fmt::format("`{}` is declared twice", name));
    }
}

ByName<Operation> read_operations(const Value& document) {
    using Category = Operation::Category;
    ByName<Operation> operations;
    for (const Value& name : document.items_or_empty("builtins")) {
        const StockEntry& builtin = find_stock(builtin_operations(), name, "builtin");
        add_once(operations, name.as_string(),
                 {name.as_string(), Category::builtin, {{.shape = std::string(builtin.meaning)}}},
                 name);
    }
    struct List {
        const char* key;
        const char* member;
        Category category;
    };
    for (const auto& [key, member, category] :
         {List{"operation_shapes", "shape", Category::shape},
          List{"operation_formats", "format", Category::format},
          List{"operation_alternatives", "alternatives", Category::alternatives}}) {
        for (const Value& entry : bounded(document.items_or_empty(key), max_catalog_entries)) {
            entry.refuse_unknown_keys({"name", member});
            Operation operation{
                checked_name(entry.at("name").as_string(), "_-./:", "an operation", entry),
                category,
                {}};
            if (category == Category::alternatives) {
                operation.forms = read_alternatives(entry, operation.name);
            } else {
                operation.forms = {category == Category::shape ? read_shape(entry.at(member))
                                                               : read_format(entry.at(member))};
            }
            add_once(operations, operation.name, operation, entry);
        }
    }
    return operations;
}

void require_known_version(const Value& document) {
    const auto version = document.optional_integer("version").value_or(catalog_format_version);
    if (version != catalog_format_version) {
        throw document
            .error(fmt::format("the catalog has format version {}, and this khub reads version {}",
                               version, catalog_format_version))
            .with_hint(version > catalog_format_version ? "upgrade khub" : "");
    }
}

Value form_json(const OperationForm& form) {
    return form.shape.empty() ? Value::object({{"format", form.format}})
                              : Value::object({{"shape", form.shape}});
}

}  // namespace

CatalogFile CatalogFile::parse(const Value& document) {
    require_known_version(document);
    document.refuse_unknown_keys({"version", "presets", "targets", "aliases", "python_packages",
                                  "builtins", "operation_shapes", "operation_formats",
                                  "operation_alternatives", "offers", "distributions", "toolchains",
                                  "wheels"});
    CatalogFile file;
    for (const Value& preset : bounded(document.items_or_empty("presets"), max_catalog_list)) {
        if (contains(file.presets, preset.as_string())) {
            throw preset.error(fmt::format("the preset `{}` is listed twice", preset.as_string()));
        }
        file.presets.push_back(preset.as_string());
    }
    for (const Value& entry : bounded(document.members_or_empty("targets"), max_catalog_entries)) {
        add_once(file.tags, to_lower(checked_name(entry.key(), "_-./", "a tag", entry)),
                 read_tag(entry), entry);
    }
    for (const Value& entry : bounded(document.members_or_empty("aliases"), max_catalog_entries)) {
        const Alias alias = read_alias(entry);
        add_once(file.aliases, alias.name, alias, entry);
    }
    for (const Value& entry :
         bounded(document.members_or_empty("python_packages"), max_catalog_entries)) {
        add_once(file.python_packages, entry.key(), read_python_package(entry), entry);
    }
    for (const Value& entry :
         bounded(document.members_or_empty("distributions"), max_catalog_entries)) {
        const std::string name =
            checked_name(entry.key(), "-*", "a normalised distribution", entry);
        add_once(file.distributions, to_lower(name), read_habits(entry), entry);
    }
    for (const Value& entry : bounded(document.members_or_empty("toolchains"), max_catalog_list)) {
        add_once(file.toolchains, entry.key(), read_pinned_tool(entry), entry);
    }
    for (const Value& entry : bounded(document.members_or_empty("wheels"), max_catalog_entries)) {
        const WheelMakers makers = WheelMakers::parse(entry);
        Strings names = entry.strings_or_empty("also");
        names.push_back(entry.key());
        for (const std::string& name : names) {
            add_once(file.wheels,
                     name == "*"
                         ? name
                         : to_lower(checked_name(name, "-*", "a normalised distribution", entry)),
                     makers, entry);
        }
    }
    file.operations = read_operations(document);
    for (const Value& entry : bounded(document.members_or_empty("offers"), max_catalog_entries)) {
        auto& kernels = file.offers[checked_name(entry.key(), "_-./:", "an operation", entry)];
        for (const Value& kernel : bounded(entry.items(), max_catalog_list)) {
            kernels.push_back(read_repo(kernel));
        }
    }
    return file;
}

Value entry_json(const Value& tag) {
    return tag;
}

Value entry_json(const Alias& alias) {
    Value related = Value::array();
    for (const RepoId& repo : alias.related) {
        related.push_back(repo.to_string());
    }
    Value entry = Value::object({{"kernel", alias.repo.to_string()}, {"related", related}});
    if (alias.stand_in) {
        entry.set("stand_in", Value::object({{"import", alias.stand_in->import_name},
                                             {"distribution", alias.stand_in->distribution},
                                             {"version", alias.stand_in->version},
                                             {"missing", alias.stand_in->missing_modules},
                                             {"python_depends", alias.stand_in->python_depends}}));
    }
    if (!alias.note.empty()) {
        entry.set("note", alias.note);
    }
    return entry;
}

Value entry_json(const PythonPackage& package) {
    Value entry = Value::object({{"distribution", package.distribution}});
    if (package.import_name) {
        entry.set("import", *package.import_name);
    }
    if (!package.backend.empty()) {
        entry.set("backend", package.backend);
    }
    return entry;
}

Value entry_json(const DistributionHabits& habits) {
    Value entry = Value::object();
    const auto set_if = [&entry](bool is_set, std::string_view key, Value value) {
        if (is_set) {
            entry.set(key, std::move(value));
        }
    };
    const auto& since = habits.nearest_toolkit_since;
    set_if(!habits.loads.empty(), "loads", habits.loads);
    set_if(!habits.on_use.empty(), "on_use", habits.on_use);
    set_if(!habits.optional.empty(), "optional", habits.optional);
    set_if(!habits.by_toolkit.empty(), "by_toolkit", habits.by_toolkit);
    set_if(!habits.toolkit_variable.empty(), "toolkit_variable", habits.toolkit_variable);
    set_if(since.has_value(), "nearest_toolkit_since", since.value_or(Version()).to_string());
    set_if(habits.same_toolkit, "same_toolkit", true);
    set_if(habits.hidden_device_code, "hidden_device_code", true);
    return entry;
}

Value entry_json(const Operation& operation) {
    if (operation.category == Operation::Category::alternatives) {
        Value forms = Value::array();
        for (const OperationForm& form : operation.forms) {
            forms.push_back(form_json(form));
        }
        return Value::object({{"alternatives", forms}});
    }
    Value entry = form_json(operation.forms.front());
    if (operation.category == Operation::Category::builtin) {
        entry.set("builtin", true);
    }
    return entry;
}

}  // namespace khub
