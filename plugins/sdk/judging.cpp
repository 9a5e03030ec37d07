#include "sdk/judging.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/json.hpp"
#include "binary/native_library.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

std::string file_name(std::string_view path) {
    return fs::path(path).filename().string();
}

std::vector<Value> refusals(const Value& question) {
    std::vector<Value> reasons = judge(question).at("reasons").items();
    std::erase_if(reasons, [](const Value& reason) { return !(reason.at("verdict") == "no"); });
    return reasons;
}

std::vector<Value> refusals_of_part(const Value& request, const Value& part) {
    Value build = request.at("build");
    for (const Value& member : part.members()) {
        build.set(member.key(), member);
    }
    return refusals(Value(request).set("build", build));
}

}  // namespace

OfferedBuild::OfferedBuild(const Value& request) {
    const Value& build = request.at("build");
    variant = build.optional_string("variant").value_or("");
    compiled = build.optional_bool("compiled").value_or(true);
    machine = build.optional_string("machine").value_or("");
    toolkit = version_in(build, "toolkit");
    archs = build.strings_or_empty("archs");
    without_machine_code = build.strings_or_empty("without_machine_code");
    floors = floors_in(build);
}

bool Assessment::can_compare_archs(const OfferedBuild& build,
                                   const std::optional<std::string>& arch,
                                   std::string_view device_noun) {
    if (!arch) {
        judgement.add(Verdict::unproven, "device",
                      fmt::format("no {} is known to check the build against", device_noun));
    } else if (build.archs.empty() && build.compiled) {
        judgement.add(Verdict::unproven, "arch",
                      fmt::format("the build does not say which archs it has code for, so {} "
                                  "cannot be checked",
                                  *arch));
    }
    return arch && !build.archs.empty();
}

void Assessment::refuse_archs(const OfferedBuild& build, std::string_view arch) {
    judgement.add(Verdict::no, "arch",
                  fmt::format("no code for {}; the build has {}", arch, join(build.archs, ", ")));
}

void Assessment::doubt_archs(const Strings& listed, std::string_view arch) {
    judgement.add(
        Verdict::unproven, "arch",
        fmt::format("khub does not know whether code for {} runs on {}", join(listed, ", "), arch));
}

void Assessment::judge_floors(const OfferedBuild& build, const Value& host) {
    struct Floor {
        const char* name;
        std::string_view label;
        /// An omitted libstdc++ is not assumed: the link check looks at the one that Python loads.
        bool is_assumed;
    };
    constexpr std::array<Floor, 3> known{
        {{"glibc", "glibc ", true}, {"glibcxx", "GLIBCXX_", false}, {"macos", "macOS ", true}}};
    for (const auto& [name, label, is_assumed] : known) {
        const auto needed = build.floors.find(name);
        if (needed == build.floors.end()) {
            continue;
        }
        const auto present = version_in(host, name);
        if (present && *present < needed->second) {
            judgement.add(Verdict::no, name,
                          fmt::format("needs {0}{1}, and the target has {0}{2}", label,
                                      needed->second.to_string(), present->to_string()));
        } else if (!present && is_assumed) {
            assumptions.push_back(
                fmt::format("the target has {}{} or newer", label, needed->second.to_string()));
        }
    }
}

Value Assessment::to_answer() const {
    Value answer =
        Value::object({{"reasons", write_reasons(judgement)}, {"assumptions", assumptions}});
    if (!code.empty()) {
        answer.set("code", code);
    }
    return answer;
}

std::optional<Version> version_in(const Value& target, std::string_view attribute) {
    const auto text = target.optional_string(attribute);
    return text ? std::optional(Version::parse(*text)) : std::nullopt;
}

const Value& host_of(const Value& target) {
    const Value* host = target.find("host");
    return host != nullptr ? *host : target;
}

std::optional<int> runtime_major(const ElfFile& library, const Strings& stems) {
    Strings sonames = library.needed();
    sonames.push_back(library.soname());
    for (const std::string& soname : sonames) {
        const std::size_t suffix = soname.find(".so.");
        if (suffix != std::string::npos &&
            contains(stems, soname.substr(0, soname.find_first_of(".-")))) {
            if (const auto version = Version::parse_prefix(soname.substr(suffix + 4))) {
                return version->major();
            }
        }
    }
    return std::nullopt;
}

StagedFiles::StagedFiles(const Value& request) : build_(request) {
    const fs::path folder = request.at("folder").as_string();
    for (const std::string& path : list_files(folder)) {
        if (!has_library_name(path)) {
            continue;
        }
        try {
            const auto file = NativeLibrary::open(folder / path);
            if (file && file->is_shared_library) {
                libraries_.push_back({path, file->machines, file->needed, file->floors});
                add_device_code(inspect(Value::object({{"file", (folder / path).string()}})));
            }
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            // Vendors do not document these formats, so the fault may be ours.
            archs_are_complete_ = false;
            judgement_.add(Verdict::unproven, "arch",
                           replace_all(error.message(), (folder / "").string(), ""));
        }
    }
    if (!libraries_.empty()) {
        choose_own_library(folder);
        judge_contents(request);
    }
}

void StagedFiles::add_device_code(const Value& inspection) {
    libraries_.back().parts = inspection.items_or_empty("parts");
    const Strings without_machine_code = inspection.strings_or_empty("without_machine_code");
    for (std::string& arch : inspection.strings_or_empty("archs")) {
        if (!contains(without_machine_code, arch)) {
            add_unique(archs_with_machine_code_, arch);
        }
        add_unique(archs_, std::move(arch));
    }
    archs_are_complete_ = archs_are_complete_ && inspection.find("unreadable") == nullptr;
    driver_floor_ = std::max(driver_floor_, version_in(inspection, "driver"));
    if (const Value* floors = inspection.find("floors")) {
        ptx_floor_ = std::max(ptx_floor_, version_in(*floors, "ptx"));
    }
}

Strings StagedFiles::archs_without_machine_code() const {
    Strings archs = archs_;
    std::erase_if(archs, [this](const std::string& arch) {
        return contains(archs_with_machine_code_, arch);
    });
    return archs;
}

void StagedFiles::choose_own_library(const fs::path& folder) {
    const auto metadata = read_file_if_exists(folder / "metadata.json");
    const std::string id =
        metadata ? parse_json(*metadata, "metadata.json").optional_string("id").value_or("") : "";
    // Builders name it after the id. Without one, it is the topmost that looks like a module.
    const auto rank = [&id](const Library& library) {
        const std::string name = file_name(library.path);
        return std::tuple(!name.starts_with(id + "."), !name.starts_with('_'),
                          name.starts_with("lib"),
                          std::count(library.path.begin(), library.path.end(), '/'));
    };
    std::iter_swap(libraries_.begin(),
                   std::ranges::min_element(libraries_, [&](const auto& a, const auto& b) {
                       return rank(a) < rank(b);
                   }));
}

void StagedFiles::judge_contents(const Value& request) {
    const Library& own = libraries_.front();
    if (!build_.machine.empty() && !contains(own.machines, build_.machine)) {
        refuse("label", fmt::format("the build is named for {}, but `{}` is for {}", build_.machine,
                                    own.path, join(own.machines, ", ")));
    }

    // Other libraries may never be loaded, so only the floors of the build's own can refuse it.
    OfferedBuild measured = build_;
    measured.floors = own.floors;
    Assessment of_floors;
    of_floors.judge_floors(measured, host_of(request.at("target")));
    judgement_.merge(of_floors.judgement);

    if (archs_.empty() || !archs_are_complete_ || !build_.compiled) {
        return;
    }
    Value real = request.at("build");
    real.set("archs", archs_)
        .set("without_machine_code", archs_without_machine_code())
        .set("floors", Value::object());
    if (ptx_floor_) {
        real.set("floors", Value::object({{"ptx", ptx_floor_->to_string()}}));
    }
    const bool claims_to_fit = !build_.archs.empty() && refusals(request).empty();
    for (const Value& reason : refusals(Value(request).set("build", real))) {
        if (claims_to_fit && reason.at("topic") == "arch") {
            refuse("label", fmt::format("the metadata lists the archs {}, but the files hold {}",
                                        join(build_.archs, ", "), join(archs_, ", ")));
        }
        refuse(reason.at("topic").as_string(), reason.at("text").as_string());
    }
}

void StagedFiles::judge_parts(const Value& request,
                              bool (*is_for_others)(const std::string&, const std::string&)) {
    const auto device = request.at("target").optional_string("arch");
    if (!device || !build_.compiled || judgement_.verdict() == Verdict::no) {
        return;
    }
    const Strings imported = request.strings_or_empty("imported");
    bool any_runs = !archs_are_complete_;
    Judgement doubts;
    for (const Library& library : libraries_) {
        Judgement own;
        bool runs = false;
        for (const Value& part : library.parts) {
            const std::vector<Value> reasons = refusals_of_part(request, part);
            const Strings archs = part.at("archs").as_strings();
            runs |= reasons.empty();
            if (reasons.empty()) {
                continue;
            }
            const bool lacks_code = reasons.front().at("topic") == "arch";
            if (!lacks_code || !std::ranges::all_of(archs, [&](const std::string& arch) {
                    return is_for_others(arch, *device);
                })) {
                own.add(
                    Verdict::unproven, "part",
                    fmt::format("some kernels of `{}` will not launch: {}", library.path,
                                lacks_code ? fmt::format("they have code only for {}, not for {}",
                                                         join(archs, ", "), *device)
                                           : reasons.front().at("text").as_string()));
            }
        }
        // A build may have a library for each GPU, and load only the one that fits.
        const bool is_needed = std::ranges::any_of(libraries_, [&](const Library& other) {
            return contains(other.needed, file_name(library.path));
        });
        if (runs || is_needed || contains(imported, library.path)) {
            doubts.merge(own);
        }
        any_runs |= runs;
    }
    for (const Reason& reason : doubts.reasons) {
        judgement_.add(any_runs ? Verdict::unproven : Verdict::no, reason.topic, reason.text);
    }
}

bool StagedFiles::carries(std::string_view soname) const {
    return std::ranges::any_of(
        libraries_, [soname](const Library& library) { return file_name(library.path) == soname; });
}

void StagedFiles::list_runtime(const Strings& prefixes) {
    for (const Library& library : libraries_) {
        for (const std::string& soname : library.needed) {
            const auto starts = [&](const std::string& prefix) {
                return soname.starts_with(prefix);
            };
            if (std::ranges::any_of(prefixes, starts) && !carries(soname)) {
                add_unique(needs_first_, soname);
            }
        }
    }
}

void StagedFiles::require_soname_major(std::string_view stem, int major, std::string_view toolkit) {
    const std::string prefix = fmt::format("{}.so.", stem);
    for (const Library& library : libraries_) {
        for (const std::string& soname : library.needed) {
            const auto version = soname.starts_with(prefix)
                                     ? Version::parse_prefix(soname.substr(prefix.size()))
                                     : std::nullopt;
            if (version && version->major() != major && !carries(soname)) {
                refuse("label", fmt::format("the build is named for {}, but `{}` needs {}", toolkit,
                                            library.path, soname));
            }
        }
    }
}

void StagedFiles::refuse(std::string topic, std::string text) {
    judgement_.add(Verdict::no, std::move(topic), std::move(text));
}

Value StagedFiles::to_answer(const Strings& driver_libraries) const {
    Value answer = Value::object({{"reasons", write_reasons(judgement_)},
                                  {"needs_first", needs_first_},
                                  {"driver_libraries", driver_libraries}});
    if (!libraries_.empty()) {
        answer.set("library", libraries_.front().path);
    }
    if (!archs_.empty() && archs_are_complete_) {
        answer.set("archs", archs_).set("without_machine_code", archs_without_machine_code());
    }
    return answer;
}

}  // namespace khub::plugin
