#include "project/export/cyclonedx.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "format/license.hpp"
#include "http/url.hpp"
#include "hub/hub.hpp"
#include "project/lock_plan.hpp"
#include "project/provenance.hpp"

namespace khub {
namespace {

constexpr const char* project_reference = "project";

/// The lock with only the builds that the machines of `--target` take.
Lock narrowed_to_targets(Services& services, const Project& project, const Lock& lock) {
    LockPlanner planning(services, project, lock, find_destinations(services, Effort::portable));
    const Plan plan = planning.require_plan_for_machines();
    std::map<std::string, Strings> taken;
    for (const std::size_t index : plan.all_taken()) {
        const Choice& choice = plan.choices[index];
        taken[choice.release().to_string()].push_back(choice.build().variant);
    }
    Lock narrowed = lock;
    for (LockedKernel& kernel : narrowed.kernels) {
        const Strings& variants = taken[kernel.release.to_string()];
        std::erase_if(kernel.release.builds,
                      [&](const Build& build) { return !contains(variants, build.variant); });
    }
    std::erase_if(narrowed.kernels, [](const auto& one) { return one.release.builds.empty(); });
    std::erase_if(narrowed.requests, [&](const LockedRequest& locked) {
        return std::ranges::none_of(planning.wants, [&](const LockPlanner::Want& want) {
            return want.locked->request.name == locked.request.name;
        });
    });
    return narrowed;
}

/// CycloneDX's schema takes either one expression or a list of single licences.
Value describe_licenses(const std::set<std::string>& licenses) {
    if (licenses.size() == 1 && is_license_expression(*licenses.begin())) {
        return Value::array({Value::object({{"expression", *licenses.begin()}})});
    }
    Value list = Value::array();
    for (const std::string& license : licenses) {
        const char* key = common_license_id(license) ? "id" : "name";
        list.push_back(Value::object({{"license", Value::object({{key, license}})}}));
    }
    return list;
}

/// Returns nothing if the publisher's text is not a plain URL, which would make the document
/// invalid.
std::optional<std::string> plain_url(std::string_view text) {
    text.remove_prefix(text.starts_with("git+") ? 4 : 0);
    const auto url = Url::try_parse(text);
    const std::string spelling = url ? url->to_string() : "";
    return url && percent_encode(spelling, ":/?&=@+,;") == spelling ? std::optional(spelling)
                                                                    : std::nullopt;
}

class KernelComponent {
public:
    KernelComponent(const Release& release, const Provenances& known) : release_(release) {
        add_property("commit", release.commit);
        add_property("revision", release.revision);
        for (const Build& build : release.builds) {
            add_build(build, known.at(build.metadata_sha256));
        }
    }

    [[nodiscard]] Value to_value(const std::optional<std::string>& hub) const {
        Value component = Value::object(
            {{"type", "library"},
             {"bom-ref", release_.to_string()},
             {"group", release_.repo.owner()},
             {"name", release_.repo.name()},
             {"version", release_.version ? std::to_string(*release_.version) : release_.commit},
             {"purl",
              fmt::format("pkg:huggingface/{}@{}{}", release_.repo.to_string(), release_.commit,
                          hub ? "?repository_url=" + percent_encode(*hub, ":") : "")},
             {"hashes", hashes_},
             {"licenses", describe_licenses(licenses_)}});
        if (!references_.items().empty()) {
            component.set("externalReferences", references_);
        }
        return component.set("properties", properties_);
    }

private:
    void add_once(Value& list, Value item) {
        if (seen_.insert(to_json(item)).second) {
            list.push_back(std::move(item));
        }
    }

    void add_property(std::string_view name, const std::string& value) {
        add_once(properties_,
                 Value::object({{"name", fmt::format("khub:{}", name)}, {"value", value}}));
    }

    void add_origin(const char* name, const std::string& text) {
        if (!text.empty()) {
            add_property(name, text);
        }
        if (const auto url = plain_url(text)) {
            add_once(references_,
                     Value::object({{"type", "vcs"}, {"url", *url}, {"comment", name}}));
        }
    }

    void add_build(const Build& build, const Provenance& provenance) {
        const std::string hex = build.files_hash.substr(build.files_hash.find('-') + 1);
        add_once(hashes_, Value::object({{"alg", "SHA-256"}, {"content", hex}}));
        const std::string license =
            common_license_id(provenance.license).value_or(provenance.license);
        licenses_.insert(license);
        add_property(fmt::format("build:{}:hash", build.variant), build.files_hash);
        add_property(fmt::format("build:{}:license", build.variant), license);
        add_property(fmt::format("build:{}:signer", build.variant),
                     build.signer.empty() ? "none" : build.signer);
        for (const std::string& package : build.needs.python_depends) {
            add_property("python-depends", package);
        }
        add_origin("source", provenance.source);
        add_origin("upstream", provenance.upstream);
    }

    const Release& release_;
    std::set<std::string> licenses_;
    std::set<std::string> seen_;
    Value hashes_ = Value::array();
    Value references_ = Value::array();
    Value properties_ = Value::array();
};

Value dependency_entry(const std::string& reference, const std::set<std::string>& needed) {
    return Value::object(
        {{"ref", reference}, {"dependsOn", Strings(needed.begin(), needed.end())}});
}

Value describe_dependencies(const Lock& lock, const std::vector<std::size_t>& order) {
    std::set<std::string> direct;
    for (const LockedRequest& locked : lock.requests) {
        direct.insert(locked.kernel);
    }
    Value graph = Value::array({dependency_entry(project_reference, direct)});
    const LockIndex index(lock);
    for (const std::size_t at : order) {
        const Release& release = lock.kernels[at].release;
        std::set<std::string> needed;
        for (const Build& build : release.builds) {
            for (const Requirement& dependency : build.needs.kernel_depends) {
                if (const LockedKernel* kernel = index.kernel_for(dependency)) {
                    needed.insert(kernel->release.to_string());
                }
            }
        }
        graph.push_back(dependency_entry(release.to_string(), needed));
    }
    return graph;
}

/// A version 8 UUID made from the content's hash. Attestations require a serial number.
std::string serial_number_of(const Value& content) {
    const std::string hex = sha256_hex(to_json(content));
    return fmt::format("urn:uuid:{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4),
                       hex.substr(13, 3), hex.substr(17, 3), hex.substr(20, 12));
}

}  // namespace

Value bill_of_materials(Services& services, const Project& project, const Lock& whole) {
    const Lock lock = services.settings().options().targets.empty()
                          ? whole
                          : narrowed_to_targets(services, project, whole);
    const Provenances known = read_provenances(services, project, lock);
    const auto hubs = project.hubs_of(lock);
    std::vector<std::size_t> order(lock.kernels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::size_t at) { return lock.kernels[at].release.to_string(); });
    Value components = Value::array();
    for (const std::size_t at : order) {
        auto hub = services.settings().endpoint_in_project(hubs[at]);
        if (hub == default_hub_endpoint) {
            hub.reset();
        }
        components.push_back(KernelComponent(lock.kernels[at].release, known).to_value(hub));
    }
    const Value dependencies = describe_dependencies(lock, order);
    const Value tool = Value::object({{"type", "application"}, {"name", "khub"}});
    const Value subject = Value::object(
        {{"type", "application"}, {"bom-ref", project_reference}, {"name", lock_file_name}});
    return Value::object(
        {{"bomFormat", "CycloneDX"},
         {"specVersion", "1.6"},
         {"serialNumber", serial_number_of(Value::array({components, dependencies}))},
         {"version", 1},
         {"metadata",
          Value::object({{"tools", Value::object({{"components", Value::array({tool})}})},
                         {"component", subject}})},
         {"components", components},
         {"dependencies", dependencies}});
}

}  // namespace khub
