#include "wheel/wheel_stack.hpp"

#include <algorithm>

#include "select/machine.hpp"
#include "wheel/marker.hpp"

namespace khub {
namespace {

std::string toolkit_text(const WheelStack& stack, const std::string& backend,
                         std::optional<int> major, std::optional<int> minor) {
    const auto title = stack.toolkit_titles.find(backend);
    return (title != stack.toolkit_titles.end() ? title->second : backend) +
           (major ? fmt::format(" {}", *major) : "") + (minor ? fmt::format(".{}", *minor) : "");
}

std::string own_toolkit_text(const WheelStack& stack) {
    return stack.toolkit
               ? toolkit_text(stack, stack.backend, stack.toolkit->major(), stack.toolkit->minor())
               : toolkit_text(stack, stack.backend, {}, {});
}

std::string container_text(const Version& container) {
    return fmt::format("NVIDIA's container {}.{:02}", container.major(), container.minor());
}

const char* abi_text(bool is_cxx11) {
    return is_cxx11 ? "the C++11 ABI" : "the pre-C++11 ABI";
}

/// As in pip, a specifier that cannot be parsed allows every version.
bool allows_any(const std::string& versions, const std::vector<PackageVersion>& candidates) {
    const auto wanted = VersionSpecifiers::try_parse(versions);
    return std::ranges::any_of(
        candidates, [&](const PackageVersion& one) { return !wanted || wanted->allows(one); });
}

std::string version_text(const std::vector<PackageVersion>& versions) {
    return versions.size() == 1 ? versions.front().to_string()
                                : minor_release_of(versions.front()).to_string();
}

}  // namespace

Version minor_release_of(const PackageVersion& version) {
    return {static_cast<int>(version.part(0)), static_cast<int>(version.part(1))};
}

std::string WheelStack::to_string() const {
    return fmt::format(
        "Python {}{}, {}", platform.python.value_or(Version()).to_string(),
        platform.free_threaded ? "t" : "",
        torches.empty() ? "no Torch"
                        : fmt::format("Torch {} for {}", minor_release_of(torches[0]).to_string(),
                                      own_toolkit_text(*this)));
}

std::string WheelStack::describe(const WheelLabel& label) const {
    if (label.container) {
        return "the Torch of " + container_text(*label.container);
    }
    if (!label.torch && label.backend.empty()) {
        return {};
    }
    return (label.torch ? "Torch " + label.torch->to_string() : "a Torch") +
           (label.backend.empty()
                ? ""
                : " for " + toolkit_text(*this, label.backend, label.toolkit_major,
                                         label.toolkit_minor)) +
           (label.cxx11_abi && label.cxx11_abi != cxx11_abi
                ? fmt::format(" and {}", abi_text(*label.cxx11_abi))
                : "");
}

Judgement WheelStack::judge(const WheelLabel& label) const {
    Judgement judgement;
    const auto refuse = [&judgement](const char* topic, const std::string& built_for,
                                     const std::string& actual) {
        judgement.add(Verdict::no, topic, fmt::format("built for {}, not {}", built_for, actual));
    };
    if ((label.torch || label.container) && torches.empty()) {
        judgement.add(Verdict::no, name_topic::framework, "needs Torch, which is absent");
    } else if (label.container && label.container != container) {
        refuse(name_topic::framework_version, "the Torch of " + container_text(*label.container),
               container ? "that of " + container_text(*container) : version_text(torches));
    } else if (label.torch && label.torch != minor_release_of(torches.front())) {
        refuse(name_topic::framework_version, "Torch " + label.torch->to_string(),
               minor_release_of(torches.front()).to_string());
    }
    const std::string built_for =
        toolkit_text(*this, label.backend, label.toolkit_major, label.toolkit_minor);
    if (!label.backend.empty() && label.backend != backend) {
        refuse(name_topic::backend, built_for, own_toolkit_text(*this));
    } else if (label.toolkit_major && toolkit && label.toolkit_major != toolkit->major()) {
        refuse(name_topic::toolkit, built_for, own_toolkit_text(*this));
    }
    if (label.cxx11_abi && cxx11_abi && label.cxx11_abi != cxx11_abi) {
        refuse(name_topic::cxx_abi, abi_text(*label.cxx11_abi), abi_text(*cxx11_abi));
    }
    return judgement;
}

std::vector<PackageRequirement> WheelStack::requirements_of(const PackageMetadata& metadata,
                                                            const Strings& extras) const {
    MarkerValues values{{"implementation_name", "cpython"},
                        {"implementation_version", pythons.front().to_string()},
                        {"os_name", "posix"},
                        {"platform_machine", platform.cpu},
                        {"platform_python_implementation", "CPython"},
                        {"platform_system", "Linux"},
                        {"python_full_version", pythons.front().to_string()},
                        {"python_version", minor_release_of(pythons.front()).to_string()},
                        {"sys_platform", "linux"}};
    std::vector<PackageRequirement> requirements;
    for (const PackageRequirement& requirement : metadata.requirements) {
        const auto applies_with = [&](const std::string& extra) {
            values["extra"] = extra;
            return evaluate_marker(requirement.marker, values).value_or(true);
        };
        if (applies_with("") || std::ranges::any_of(extras, applies_with)) {
            requirements.push_back(requirement);
        }
    }
    return requirements;
}

Judgement WheelStack::judge(const PackageMetadata& metadata, const Strings& extras) const {
    Judgement judgement;
    if (!allows_any(metadata.requires_python, pythons)) {
        judgement.add(Verdict::no, name_topic::python,
                      fmt::format("requires Python {:.100}, not {}", metadata.requires_python,
                                  version_text(pythons)));
    }
    for (const PackageRequirement& requirement : requirements_of(metadata, extras)) {
        if (requirement.name != "torch") {
            continue;
        }
        if (torches.empty()) {
            judgement.add(
                Verdict::no, name_topic::framework,
                fmt::format("requires torch{:.100}, which is absent", requirement.versions));
        } else if (!requirement.url.empty()) {
            judgement.add(Verdict::no, name_topic::framework_version,
                          "requires a Torch from a URL, which would replace this one");
        } else if (!allows_any(requirement.versions, torches)) {
            judgement.add(Verdict::no, name_topic::framework_version,
                          fmt::format("requires torch{:.100}, not {}", requirement.versions,
                                      version_text(torches)));
        }
    }
    return judgement;
}

}  // namespace khub
