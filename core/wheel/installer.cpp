#include "wheel/installer.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "base/toml.hpp"
#include "wheel/uv_settings.hpp"

namespace khub {
namespace {

/// Looks for signs of uv, because a `pyproject.toml` alone may be Poetry's or pip's.
std::optional<UvProject> uv_project_of(const PythonEnvironment& python, const fs::path& folder) {
    const auto project = UvProject::find(folder);
    std::error_code absent;
    if (!project || !fs::equivalent(project->environment(), python.prefix(), absent)) {
        return std::nullopt;
    }
    const fs::path file = project->folder / "pyproject.toml";
    const Value document = parse_toml(read_file(file), file.native());
    const Value* tool = document.find("tool");
    const bool is_uvs = python.kind() == EnvironmentKind::uv ||
                        is_file(project->root / "uv.lock") ||
                        (tool != nullptr && tool->find("uv") != nullptr);
    return is_uvs && document.find("project") != nullptr ? project : std::nullopt;
}

/// The words of a string that Python's `repr` wrote.
Strings words_of_repr(std::string_view text) {
    Strings words(1);
    for (std::size_t at = 1; at + 1 < text.size(); ++at) {
        const bool is_escaped = text[at] == '\\';
        const char letter = text[at += is_escaped ? 1 : 0];
        if (letter == ' ' || (is_escaped && (letter == 'n' || letter == 't'))) {
            words.emplace_back();
        } else {
            words.back() += letter;
        }
    }
    std::erase(words, "");
    return words;
}

/// pip and uv both name their default index in the help for `--index-url`.
std::string default_index_in(const std::string& help) {
    const std::size_t start = help.find("https://", help.find("-i, --index-url"));
    if (start == std::string::npos) {
        throw Error(Errc::failure, "neither pip nor uv says which index it uses")
            .with_hint("name one with `--index URL`");
    }
    return help.substr(start, help.find_first_of(")> \n", start) - start);
}

}  // namespace

std::vector<PackageInstaller> PackageInstaller::find(const PythonEnvironment* python,
                                                     const fs::path& folder) {
    std::vector<PackageInstaller> found;
    auto uv = find_program("uv");
    const auto pip = find_program("pip");
    if (python == nullptr) {
        if (uv || pip) {
            found.push_back({uv.has_value(), {uv ? *uv : *pip}});
        }
        return found;
    }
    const bool has_pip = python->find_module("pip").has_value();
    if (has_pip) {
        found.push_back({false, {python->interpreter(), "-m", "pip"}});
    } else if (pip) {
        found.push_back({false, {*pip, "--python", python->interpreter()}});
    }
    if ((uv = uv ? uv : find_program(python->prefix() / "bin/uv"))) {
        const auto project = uv_project_of(*python, folder);
        const bool is_first = project || python->kind() == EnvironmentKind::uv || !has_pip;
        found.insert(is_first ? found.begin() : found.end(), {true, {*uv}, project});
    }
    return found;
}

InstallerSources read_pip_sources(std::string_view listing, const fs::path& folder) {
    // pip lists its weakest settings first, so later values replace earlier values.
    std::map<std::string, Strings> values;
    const Strings lines = split_lines(listing);
    for (const std::string section : {"global.", "install.", ":env:."}) {
        for (const std::string& line : lines) {
            const std::size_t sign = line.find('=');
            if (line.starts_with(section) && sign != std::string::npos) {
                if (Strings words = words_of_repr(line.substr(sign + 1)); !words.empty()) {
                    values[line.substr(section.size(), sign - section.size())] = std::move(words);
                }
            }
        }
    }
    InstallerSources found{.has_no_index = is_true_word(join(values["no-index"], ""))};
    found.replaces_default = found.has_no_index || !values["index-url"].empty();
    for (const std::string key : {"index-url", "extra-index-url", "find-links"}) {
        const bool is_index = key != "find-links";
        for (const std::string& url : is_index&& found.has_no_index ? Strings() : values[key]) {
            found.sources.push_back(
                WheelSource::parse(is_index ? WheelSource::Kind::index : WheelSource::Kind::links,
                                   WheelSource::Role::installer, url, folder));
        }
    }
    return found;
}

const std::string& InstallerSettings::answer(const PackageInstaller& installer,
                                             const Strings& arguments) {
    Strings command = installer.program;
    command.insert(command.end(), arguments.begin(), arguments.end());
    if (!answers_.contains(command)) {
        // Narrow output would break a URL across lines, and a quiet pip prints nothing.
        const ProcessResult result =
            run_process({.arguments = command,
                         .variables = {{"COLUMNS", "1000"}, {"NO_COLOR", "1"}, {"PIP_QUIET", "0"}},
                         .time_limit = std::chrono::minutes(1)});
        if (!result.succeeded()) {
            throw Error(Errc::failure, fmt::format("`{}` {}", shell_join(command), result.ending()))
                .with_notes(split_lines(trim(result.err + result.out)))
                .with_hint("repair its settings, or name an index with `--index URL`");
        }
        answers_[command] = result.out;
    }
    return answers_[command];
}

InstallerSources InstallerSettings::configured(const PackageInstaller& installer,
                                               const std::string& project) {
    return installer.is_uv ? read_uv_sources(folder_, project, installer.project.has_value())
                           : read_pip_sources(answer(installer, {"config", "list"}), folder_);
}

InstallerSources InstallerSettings::sources_for(const std::string& project) {
    if (installers_.empty()) {
        throw Error(Errc::usage, "neither pip nor uv was found, so no index is known")
            .with_hint("name one with `--index URL` or `--find-links URL`, or install pip or uv");
    }
    InstallerSources found;
    for (const PackageInstaller& installer : installers_) {
        found = configured(installer, project);
        if (!found.sources.empty() || found.replaces_default) {
            break;
        }
    }
    if (!found.replaces_default) {
        const PackageInstaller& first = installers_.front();
        const Strings ask =
            first.is_uv ? Strings{"pip", "install", "--help"} : Strings{"install", "--help"};
        WheelSource last =
            WheelSource::parse(WheelSource::Kind::index, WheelSource::Role::installer,
                               default_index_in(answer(first, ask)), folder_);
        last.yields_to_earlier = true;
        found.sources.push_back(std::move(last));
    }
    return found;
}

std::optional<IndexLogin> InstallerSettings::login_for(const WheelSource& source,
                                                       const std::string& project) {
    for (const PackageInstaller& installer : installers_) {
        for (const WheelSource& known : configured(installer, project).sources) {
            if (known.login && known.has_origin_of(source.address)) {
                return known.login;
            }
        }
    }
    return std::nullopt;
}

}  // namespace khub
