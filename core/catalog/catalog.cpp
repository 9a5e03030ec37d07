#include "catalog/catalog.hpp"

#include <algorithm>

#include "catalog/catalog_file.hpp"

namespace khub {

std::span<const StockEntry> stock_shapes() {
    static constexpr StockEntry shapes[] = {
        {"unary", "(Tensor input) -> Tensor"},
        {"unary_out", "(Tensor! out, Tensor input) -> ()"},
        {"binary", "(Tensor a, Tensor b) -> Tensor"},
        {"binary_out", "(Tensor! out, Tensor a, Tensor b) -> ()"},
        {"unary_scalar_out", "(Tensor! out, Tensor input, float parameter) -> ()"},
        {"rotary_out",
         "(Tensor x1, Tensor x2, Tensor cos, Tensor sin, Tensor! out1, Tensor! out2, bool conj) -> "
         "()"},
        {"norm_out", "(Tensor! out, Tensor input, Tensor weight, float epsilon) -> ()"},
    };
    return shapes;
}

// Each has a reference implementation in packaging/python/khub/_selftest/references.py.
std::span<const StockEntry> builtin_operations() {
    static constexpr StockEntry builtins[] = {
        {"apply_rotary", "rotary_out"},
        {"fatrelu_and_mul", "unary_scalar_out"},
        {"gelu", "unary_out"},
        {"gelu_and_mul", "unary_out"},
        {"gelu_fast", "unary_out"},
        {"gelu_new", "unary_out"},
        {"gelu_quick", "unary_out"},
        {"gelu_tanh", "unary_out"},
        {"gelu_tanh_and_mul", "unary_out"},
        {"mul_and_silu", "unary_out"},
        {"relu", "unary_out"},
        {"rms_norm", "norm_out"},
        {"silu", "unary_out"},
        {"silu_and_mul", "unary_out"},
    };
    return builtins;
}

std::vector<Schema> signatures_of(const Operation& operation) {
    std::vector<Schema> signatures;
    for (const OperationForm& form : operation.forms) {
        const auto shapes = stock_shapes();
        const auto shape = std::ranges::find(shapes, form.shape, &StockEntry::name);
        signatures.push_back(
            Schema::parse(shape == shapes.end() ? form.format : "f" + std::string(shape->meaning)));
        signatures.back().name = operation.name;
    }
    return signatures;
}

std::span<const EmbeddedFile> embedded_presets();

namespace {

template <typename Entry>
const Entry* find_entry(const ByName<Entry>& entries, std::string_view name) {
    const auto found = entries.find(name);
    return found != entries.end() ? &found->second : nullptr;
}

}  // namespace

/// Adds files and presets to a catalog, each preset once.
class CatalogMerger {
public:
    explicit CatalogMerger(const PresetTable& presets) : presets_(presets) {}

    void add(CatalogFile file, const std::string& origin) {
        for (const std::string& name : file.presets) {
            add_preset(name, origin);
        }
        using Section = Catalog::Section;
        add_entries(Section::targets, "tag", catalog_.tags_, file.tags, origin);
        add_entries(Section::aliases, "alias", catalog_.aliases_, file.aliases, origin);
        add_entries(Section::python_packages, "Python package", catalog_.python_packages_,
                    file.python_packages, origin);
        add_entries(Section::operations, "operation", catalog_.operations_, file.operations,
                    origin);
        add_entries(Section::distributions, "distribution", catalog_.distributions_,
                    file.distributions, origin);
        add_entries(Section::toolchains, "toolchain", catalog_.toolchains_, file.toolchains,
                    origin);
        // `wheels` and `offers` are merged and never conflict, since each file may know only some
        // of the sources.
        for (const auto& [name, makers] : file.wheels) {
            catalog_.wheels_[name].join(makers);
            std::string& sources = catalog_.sources_[{Section::wheels, name}];
            sources += (sources.empty() ? "" : ", ") + origin;
        }
        for (const auto& [operation, kernels] : file.offers) {
            std::vector<RepoId>& known = catalog_.offers_[operation];
            known.insert(known.end(), kernels.begin(), kernels.end());
            std::sort(known.begin(), known.end());
            known.erase(std::unique(known.begin(), known.end()), known.end());
        }
    }

    Catalog finish() { return std::move(catalog_); }

private:
    void add_preset(const std::string& name, const std::string& user) {
        const auto found = presets_.find(name);
        if (found == presets_.end()) {
            Strings known;
            for (const auto& [known_name, text] : presets_) {
                known.push_back(known_name);
            }
            throw Error(Errc::invalid_input, fmt::format("{}: unknown preset `{}`", user, name))
                .with_note(fmt::format("the presets are {}", join(known, ", ")))
                .with_hint(did_you_mean(name, known));
        }
        if (!contains(added_presets_, name)) {
            added_presets_.push_back(name);
            const std::string origin = "preset " + name;
            add(CatalogFile::parse(parse_json(found->second, origin)), origin);
        }
    }

    template <typename Entry>
    void add_entries(Catalog::Section section, std::string_view noun, ByName<Entry>& merged,
                     ByName<Entry>& added, const std::string& origin) {
        for (auto& [name, entry] : added) {
            const auto known = merged.find(name);
            if (known == merged.end()) {
                merged.emplace(name, std::move(entry));
                catalog_.sources_.emplace(std::pair(section, name), origin);
            } else if (!(known->second == entry)) {
                throw conflict(
                    noun, name,
                    {catalog_.source_of(section, name), to_json(entry_json(known->second))},
                    {origin, to_json(entry_json(entry))});
            }
        }
    }

    /// A source, and what it says.
    using Side = std::pair<std::string, std::string>;

    static Error conflict(std::string_view noun, const std::string& name, const Side& one,
                          const Side& other) {
        // Sorted, so that the message does not depend on the order of the files.
        const auto& [first, second] = std::minmax(one, other);
        return Error(Errc::invalid_input, fmt::format("{} and {} disagree on the {} `{}`",
                                                      first.first, second.first, noun, name))
            .with_note(fmt::format("{}: {}", first.first, first.second))
            .with_note(fmt::format("{}: {}", second.first, second.second))
            .with_hint("no catalog overrides another: rename one of the two, or remove it");
    }

    const PresetTable& presets_;
    Strings added_presets_;
    Catalog catalog_;
};

const PresetTable& compiled_presets() {
    static const PresetTable presets = [] {
        PresetTable table;
        for (const EmbeddedFile& file : embedded_presets()) {
            table.emplace(fs::path(file.name).stem().string(), file.content);
        }
        return table;
    }();
    return presets;
}

Catalog Catalog::load(const std::vector<fs::path>& files) {
    std::vector<CatalogDocument> documents{
        {"khub", Value::object({{"presets", Strings{"default"}}})}};
    for (const fs::path& path : files) {
        documents.push_back({path.string(), read_user_json(path, max_catalog_bytes)});
    }
    return merge(documents);
}

Catalog Catalog::merge(const std::vector<CatalogDocument>& documents, const PresetTable& presets) {
    std::vector<CatalogFile> files;
    for (const CatalogDocument& document : documents) {
        files.push_back(CatalogFile::parse(document.content));
    }
    CatalogMerger merger(presets);
    for (std::size_t index = 0; index < files.size(); ++index) {
        merger.add(std::move(files[index]), documents[index].origin);
    }
    return merger.finish();
}

const Alias* Catalog::find_alias(std::string_view name) const {
    return find_entry(aliases_, to_lower(name));
}

const PythonPackage* Catalog::find_python_package(std::string_view name) const {
    return find_entry(python_packages_, name);
}

const Operation* Catalog::find_operation(std::string_view name) const {
    return find_entry(operations_, name);
}

DistributionHabits Catalog::habits_of(std::string_view distribution) const {
    if (const DistributionHabits* exact = find_entry(distributions_, distribution)) {
        return *exact;
    }
    for (const auto& [pattern, habits] : distributions_) {
        if (glob_match(pattern, distribution)) {
            return habits;
        }
    }
    return {};
}

WheelMakers Catalog::makers_of(std::string_view distribution) const {
    WheelMakers all;
    for (const auto& [pattern, makers] : wheels_) {
        if (glob_match(pattern, distribution)) {
            all.join(makers);
        }
    }
    return all;
}

RepoId Catalog::resolve_name(std::string_view name) const {
    if (contains(name, "/")) {
        return RepoId::parse(name);
    }
    const Alias* alias = find_alias(name);
    return alias != nullptr ? alias->repo
                            : RepoId::parse(fmt::format("{}/{}", default_owner, name));
}

std::vector<RepoId> Catalog::related_to(const RepoId& repo) const {
    const auto lists = [](const std::vector<RepoId>& repos, const RepoId& wanted) {
        return std::ranges::any_of(repos,
                                   [&](const RepoId& listed) { return listed.same_as(wanted); });
    };
    std::vector<RepoId> related;
    const auto add = [&](const RepoId& other) {
        if (!other.same_as(repo) && !lists(related, other)) {
            related.push_back(other);
        }
    };
    for (const auto& [name, alias] : aliases_) {
        if (alias.repo.same_as(repo)) {
            std::for_each(alias.related.begin(), alias.related.end(), add);
        }
    }
    for (const auto& [name, alias] : aliases_) {
        if (lists(alias.related, repo)) {
            add(alias.repo);
        }
    }
    return related;
}

const StandIn* Catalog::stand_in_for(const RepoId& repo) const {
    for (const auto& [name, alias] : aliases_) {
        if (alias.stand_in && alias.repo.same_as(repo)) {
            return &*alias.stand_in;
        }
    }
    return nullptr;
}

const std::string& Catalog::source_of(Section section, const std::string& name) const {
    return sources_.at({section, name});
}

}  // namespace khub
