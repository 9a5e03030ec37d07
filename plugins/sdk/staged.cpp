#include "sdk/staged.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/json.hpp"
#include "base/reasons.hpp"
#include "binary/native_library.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {
namespace {

std::string file_name(std::string_view path) {
    return fs::path(path).filename().string();
}

}  // namespace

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
            if (error.code() != Errc::invalid_input) {
                throw;
            }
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
    for (std::string& arch : inspection.strings_or_empty("archs")) {
        add_unique(archs_, std::move(arch));
    }
    archs_are_complete_ = archs_are_complete_ && inspection.find("unreadable") == nullptr;
    driver_floor_ = std::max(driver_floor_, version_in(inspection, "driver"));
    if (const Value* floors = inspection.find("floors")) {
        ptx_floor_ = std::max(ptx_floor_, version_in(*floors, "ptx"));
    }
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
    std::iter_swap(libraries_.begin(), std::min_element(libraries_.begin(), libraries_.end(),
                                                        [&](const auto& a, const auto& b) {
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
    real.set("archs", archs_).set("floors", Value::object());
    if (ptx_floor_) {
        real.set("floors", Value::object({{"ptx", ptx_floor_->to_string()}}));
    }
    const auto refusals = [](const Value& question) {
        std::vector<Value> reasons = judge(question).at("reasons").items();
        std::erase_if(reasons, [](const Value& reason) { return !(reason.at("verdict") == "no"); });
        return reasons;
    };
    const bool claims_to_fit = !build_.archs.empty() && refusals(request).empty();
    for (const Value& reason : refusals(Value(request).set("build", real))) {
        if (claims_to_fit && reason.at("topic") == "arch") {
            refuse("label", fmt::format("the metadata lists the archs {}, but the files hold {}",
                                        join(build_.archs, ", "), join(archs_, ", ")));
        }
        refuse(reason.at("topic").as_string(), reason.at("text").as_string());
    }
}

bool StagedFiles::carries(std::string_view soname) const {
    return std::any_of(libraries_.begin(), libraries_.end(), [soname](const Library& library) {
        return file_name(library.path) == soname;
    });
}

void StagedFiles::list_runtime(const Strings& prefixes) {
    for (const Library& library : libraries_) {
        for (const std::string& soname : library.needed) {
            const auto starts = [&](const std::string& prefix) {
                return soname.starts_with(prefix);
            };
            if (std::any_of(prefixes.begin(), prefixes.end(), starts) && !carries(soname)) {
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
        answer.set("archs", archs_);
    }
    return answer;
}

}  // namespace khub::plugin
