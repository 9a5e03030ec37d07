#include <fmt/format.h>

#include <set>

#include "command.hpp"
#include "console.hpp"
#include "install/inventory.hpp"
#include "install/spec_planner.hpp"

namespace khub {
namespace {

/// What all builds' metadata says of one member, such as `license`.
Strings stated(const KnownRelease& known, std::string_view key) {
    Strings values;
    for (const auto& [variant, documents] : known.documents) {
        if (documents.metadata && documents.defect.empty()) {
            const Metadata metadata = Metadata::parse(*documents.metadata, metadata_file);
            if (const Value* value = metadata.document.find(key);
                value != nullptr && value->is_string()) {
                add_unique(values, value->as_string());
            }
        }
    }
    return values;
}

Value variant_json(const Choice& choice, const Build& build) {
    Strings kernel_depends;
    for (const Requirement& dependency : build.needs.kernel_depends) {
        kernel_depends.push_back(dependency.to_string());
    }
    const KnownRelease& known = *choice.known;
    const auto documents = known.documents.find(build.variant);
    const Yank* yank = choice.listing->advisories.find(known.release.commit, build);
    return Value::object({{"name", build.variant},
                          {"size", build.size},
                          {"archs", build.needs.archs},
                          {"python_depends", build.needs.python_depends},
                          {"kernel_depends", kernel_depends},
                          {"has_signature", documents != known.documents.end() &&
                                                documents->second.signature.has_value()},
                          {"yanked", yank != nullptr ? Value(yank->reason) : Value()}});
}

int run_info(const std::string& text, Services& services, Console& console) {
    const Choice choice =
        newest_release(services, requirement_of(services, Spec::parse(text)), false);
    if (services.settings().offline()) {
        services.reporter().note("Offline, so this is only what the cache holds");
    }
    const KnownRelease& known = *choice.known;
    const std::vector<int> versions = choice.listing->versions.value_or(std::vector<int>());
    const Release& release = known.release;
    Value variants = Value::array();
    std::vector<Strings> rows;
    Strings needs;
    std::set<std::string> seen;
    for (const Build& build : release.builds) {
        Value variant = variant_json(choice, build);
        const auto yanked = variant.optional_string("yanked");
        rows.push_back(
            {build.variant, format_size(build.size),
             yanked ? "yanked: " + *yanked : join(build.needs.archs.value_or(Strings()), " ")});
        for (const char* key : {"python_depends", "kernel_depends"}) {
            for (const std::string& name : variant.strings_or_empty(key)) {
                if (seen.insert(name).second) {
                    needs.push_back(name);
                }
            }
        }
        variants.push_back(std::move(variant));
    }
    Strings installed;
    for (const InventoryEntry& entry : take_inventory(services)) {
        if (entry.build.repo.same_as(release.repo) && entry.build.commit == release.commit) {
            installed.push_back(entry.build.variant);
        }
    }
    const std::string license = join(stated(known, "license"), ", ");
    Value result = Value::object({{"kernel", release.repo.to_string()},
                                  {"version", release.version},
                                  {"commit", release.commit},
                                  {"versions", Value::array({versions.begin(), versions.end()})},
                                  {"license", license.empty() ? Value() : Value(license)},
                                  {"installed", installed}});
    result.set("variants", std::move(variants));
    console.result(std::move(result));

    std::vector<Strings> facts = {{"Kernel:", release.to_string()},
                                  {"Commit:", release.commit},
                                  {"Versions:", fmt::to_string(fmt::join(versions, ", "))},
                                  {"License:", license},
                                  {"Upstream:", join(stated(known, "upstream"), ", ")},
                                  {"Needs:", join(needs, ", ")},
                                  {"Installed:", join(installed, ", ")}};
    std::erase_if(facts, [](const Strings& fact) { return fact.back().empty(); });
    console.table({}, facts);
    console.line();
    console.table({"Variant", "Size", "Archs"}, rows);
    return 0;
}

}  // namespace

void define_info(Command& root) {
    auto spec = std::make_shared<std::string>();
    root.add("info", Section::using_kernels, "Show a kernel's versions and builds")
        .example("khub info flash-attn@2")
        .argument("SPEC", spec.get(), "[owner/]name[@VERSION]")
        .required()
        .runs(spec, run_info);
}

}  // namespace khub
