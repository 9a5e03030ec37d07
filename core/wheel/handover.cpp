#include "wheel/handover.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "base/toml.hpp"
#include "wheel/find_stack.hpp"
#include "wheel/installed_wheel.hpp"

namespace khub {
namespace {

Strings operator+(Strings front, const Strings& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

Strings requirement_lines(const std::vector<HandedWheel>& wheels) {
    Strings lines;
    for (const HandedWheel& wheel : wheels) {
        lines.push_back(wheel.picked.requirement());
    }
    return lines;
}

/// A string that changes when Torch is replaced, even by another build of the same version.
std::string torch_identity(const PythonEnvironment& python) {
    return python.torch()
               ? python.torch()->folder.native() + read_file(python.torch()->version_file)
               : "";
}

/// The Torch versions in a `uv.lock`. There are several if markers choose among them.
std::vector<PackageVersion> locked_torch_versions(const fs::path& lock) {
    std::vector<PackageVersion> versions;
    // Search the text: a lock with Torch's CUDA libraries for many Pythons can exceed the TOML
    // parser's limits.
    const std::string text = read_file_if_exists(lock).value_or("");
    constexpr std::string_view start = "[[package]]\nname = \"torch\"\nversion = \"";
    for (std::size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
        at += start.size();
        if (const auto version =
                PackageVersion::try_parse(text.substr(at, text.find('"', at) - at))) {
            versions.push_back(*version);
        }
    }
    return versions;
}

void require_locked_torch(const fs::path& lock, const std::optional<PackageVersion>& installed) {
    const std::vector<PackageVersion> locked = locked_torch_versions(lock);
    if (installed && !locked.empty() && std::ranges::find(locked, *installed) == locked.end()) {
        throw Error(Errc::failure,
                    fmt::format("the project takes Torch {}, and the environment has {}",
                                locked.back().to_string(), installed->to_string()))
            .with_note(
                "`uv sync` would replace the Torch that the wheel was picked for, so nothing "
                "was changed")
            .with_hint("give the project the Torch that you want, run `uv sync`, and pick again");
    }
}

/// `uv add` ignores the hash in a URL but locks the hash of what it downloaded, so check the lock.
void require_locked_hashes(const fs::path& lock, const std::vector<HandedWheel>& wheels) {
    const std::string text = read_file(lock);
    for (const HandedWheel& wheel : wheels) {
        if (!contains(text, fmt::format("\"sha256:{}\"", wheel.picked.sha256))) {
            throw Error(Errc::integrity, fmt::format("uv got other bytes from {} than khub judged",
                                                     wheel.candidate->listed.address.shown()))
                .with_note(fmt::format("their hash is not {}", wheel.picked.sha256));
        }
    }
}

bool has_requirements(const PythonEnvironment& python, const HandedWheel& wheel) {
    return std::ranges::all_of(wheel.requirements, [&](const PackageRequirement& requirement) {
        const auto installed = python.find_distribution(requirement.name);
        const auto version =
            installed ? PackageVersion::try_parse(installed->version) : std::nullopt;
        const auto wanted = VersionSpecifiers::try_parse(requirement.versions);
        return version && wanted && wanted->allows(*version) && requirement.extras.empty();
    });
}

}  // namespace

Handover::Handover(Services& services, const Neighbourhood& around, std::vector<WheelSource> named)
    : reporter_(services.reporter()),
      python_(around.python),
      folder_(services.settings().working_folder()),
      named_(std::move(named)) {
    if (python_ == nullptr) {
        throw Error(Errc::usage,
                    fmt::format("`--install` cannot be used, since {}", around.why_none))
            .with_hint("leave it out, and give the printed line to pip or uv on the target");
    }
    const std::vector<PackageInstaller> installers = PackageInstaller::find(python_, folder_);
    if (installers.empty()) {
        throw Error(Errc::usage, "`--install` needs pip or uv, and neither was found")
            .with_hint("install one of them, or leave `--install` out");
    }
    installer_ = installers.front();
    if (const auto project = UvProject::find(folder_);
        project && is_file(project->root / "uv.lock") && !path_exists(project->environment()) &&
        !python_->is_isolated() && !services.settings().options().python) {
        throw Error(Errc::usage, "this uv project has no environment yet")
            .with_hint("run `uv sync`, so that khub sees the project's Torch");
    }
    if (services.settings().offline()) {
        variables_ = {{"PIP_NO_INDEX", "1"}, {"UV_OFFLINE", "1"}};
    }
}

fs::path Handover::write_private(const char* name, std::string_view text) const {
    write_file(private_folder_->path() / name, text);
    return private_folder_->path() / name;
}

void Handover::run(Strings arguments, const Strings& requirements) const {
    Strings command = installer_.program;
    if (arguments.front() == "install" && installer_.is_uv) {
        command.emplace_back("pip");
        arguments = arguments + Strings{"--python", python_->interpreter()};
    } else if (arguments.front() == "install") {
        arguments = arguments + Strings{"--no-input"} + login_options_;
    }
    const std::string title = fmt::format("{} {}",
                                          !installer_.is_uv         ? "pip"
                                          : command.back() == "pip" ? "uv pip"
                                                                    : "uv",
                                          arguments.front());
    reporter_.note(fmt::format("Running `{}`", title));
    const ProcessResult result = run_process({.arguments = command + arguments + requirements,
                                              .variables = variables_,
                                              .folder = folder_});
    if (!result.succeeded()) {
        throw Error(Errc::failure, fmt::format("`{}` {}", title, result.ending()))
            .with_notes(split_lines(trim(result.out + result.err)))
            .with_hint(python_->torch() ? "khub lets it change any package but Torch; without "
                                          "`--install`, khub only prints the wheel"
                                        : "without `--install`, khub only prints the wheel");
    }
    reporter_.detail(result.out + result.err);
}

Strings Handover::index_options() const {
    Strings options;
    for (const WheelSource& source : named_) {
        // Installers cannot read GitHub's JSON, and uv does not accept one wheel for
        // `--find-links`.
        const std::string place = source.address.shown();
        if (source.kind == WheelSource::Kind::index) {
            options = options + Strings{"--extra-index-url", source.address.to_string()};
        } else if (!glob_match("*/repos/*/releases*", place) && !place.ends_with(".whl")) {
            options = options + Strings{"--find-links", source.address.to_string()};
        }
    }
    return options;
}

void Handover::share_logins(const std::vector<HandedWheel>& wheels) {
    std::vector<WheelSource> sources = named_;
    for (const HandedWheel& wheel : wheels) {
        sources.push_back(*wheel.candidate->source);
    }
    Strings entries;
    for (const WheelSource& source : sources) {
        if (!source.login || !source.address.url()) {
            continue;
        }
        const auto& [user, password] = *source.login;
        // Both installers send these logins only to the same origin.
        add_unique(entries, installer_.is_uv
                                ? fmt::format("[[credential]]\nservice = {}\nscheme = \"basic\"\n"
                                              "username = {}\npassword = {}\n",
                                              to_inline_toml(source.address.url()->origin()),
                                              to_inline_toml(user), to_inline_toml(password))
                                : "--extra-index-url " +
                                      replace_all(source.address.to_string(), "://",
                                                  fmt::format("://{}:{}@", percent_encode(user),
                                                              percent_encode(password))));
    }
    if (entries.empty()) {
        return;
    }
    if (installer_.is_uv) {
        const std::string own = read_file_if_exists(uv_credentials_file()).value_or("");
        const fs::path store =
            write_private("credentials.toml", (contains(own, "[[credential]]") ? own + "\n" : "") +
                                                  join(entries, "\n"));
        variables_.emplace_back("UV_CREDENTIALS_DIR", store.parent_path());
    } else {
        login_options_ = {"-r", write_private("logins.txt", join(entries, "\n"))};
    }
}

Strings Handover::options_that_keep_torch() const {
    if (!python_->torch()) {
        return {};
    }
    // An installer that does not see Torch would install a second copy. uv sees only the packages
    // in the environment's own site folder.
    const auto known = python_->find_distribution("torch");
    if (!known || (installer_.is_uv && known->folder.parent_path() != python_->install_folder())) {
        reporter_.warning(
            "the installer does not see this Torch, so it is told to install no requirements");
        return {"--no-deps"};
    }
    const std::string pin = "torch===" + installed_torch_version(*python_)->to_string();
    // Pass a URL, because uv would split a path at its spaces.
    return {"-c", WheelAddress(write_private("constraints.txt", pin)).to_string()};
}

void Handover::add_to_uv_project(const std::vector<HandedWheel>& wheels) const {
    const fs::path lock = installer_.project->root / "uv.lock";
    const fs::path pyproject = installer_.project->folder / "pyproject.toml";
    const auto torch = installed_torch_version(*python_);
    require_locked_torch(lock, torch);
    const std::string old_pyproject = read_file(pyproject);
    const auto old_lock = read_file_if_exists(lock);

    // uv keeps a locked Torch if it can. If Torch is not locked yet, lock the installed version.
    Strings add{"add", "--no-sync"};
    if (torch && locked_torch_versions(lock).empty()) {
        add = add + Strings{"--upgrade-package", "torch==" + torch->public_part().to_string()};
    }
    for (const HandedWheel& wheel : wheels) {
        // uv may have cached different bytes for the wheel's URL.
        add = add + Strings{"--refresh-package", wheel.picked.name};
    }
    run(add, requirement_lines(wheels));
    try {
        require_locked_torch(lock, torch);
        require_locked_hashes(lock, wheels);
        run(Strings{"sync", "--inexact", "--python", python_->interpreter()} +
            (torch ? Strings{"--no-install-package", "torch"} : Strings()));
    } catch (const Error&) {
        replace_file(pyproject, old_pyproject);
        old_lock ? replace_file(lock, *old_lock) : remove_tree(lock);
        throw;
    }
}

void Handover::install_again(const HandedWheel& wheel) const {
    run(installer_.is_uv ? Strings{"install", "--no-deps", "--reinstall-package", wheel.picked.name}
                         : Strings{"install", "--no-deps", "--force-reinstall"},
        {wheel.picked.requirement()});
}

void Handover::install(const std::vector<HandedWheel>& wheels) {
    const std::string torch = torch_identity(*python_);
    std::vector<WheelContents> contents;
    std::vector<HandedWheel> lacking;
    for (const HandedWheel& wheel : wheels) {
        contents.emplace_back(wheel.file, wheel.picked.name, *python_, reporter_);
        if (!contents.back().is_installed_in(*python_) || !has_requirements(*python_, wheel)) {
            lacking.push_back(wheel);
        }
    }
    private_folder_.emplace();
    share_logins(wheels);
    if (installer_.project) {
        add_to_uv_project(wheels);
    } else if (lacking.size() == 1 && has_requirements(*python_, lacking.front())) {
        // Without `--no-deps`, uv asks its index even about installed packages, and fails if there
        // is no index.
        run({"install", "--no-deps"}, requirement_lines(lacking));
    } else if (!lacking.empty()) {
        run(Strings{"install"} + options_that_keep_torch() + index_options(),
            requirement_lines(lacking));
    }

    for (std::size_t index = 0; index < wheels.size(); ++index) {
        const WheelName& name = wheels[index].candidate->listed.name;
        // pip reports success but keeps any installed build of the same version.
        if (!contents[index].is_installed_in(python_->reread())) {
            install_again(wheels[index]);
            if (!contents[index].is_installed_in(python_->reread())) {
                throw Error(Errc::failure,
                            fmt::format("the installer succeeded, but `{}` does not import from {}",
                                        name.project, name.file))
                    .with_hint(
                        "look for a copy earlier on `PYTHONPATH`, and for a setting that "
                        "sends the installer to another folder");
            }
        }
        if (installer_.project) {
            match_info_folder_to_wheel(python_->reread(), name);
        }
        const bool is_new =
            std::ranges::count(lacking, wheels[index].candidate, &HandedWheel::candidate) > 0;
        reporter_.note(
            fmt::format("{} {}", is_new ? "Installed" : "Already installed:", name.file));
    }
    if (!torch.empty() && torch_identity(python_->reread()) != torch) {
        throw Error(Errc::failure, "the installer replaced Torch, although it was told to keep it")
            .with_hint(fmt::format("look for `upgrade` or `reinstall` in its settings, and install "
                                   "Torch {} again",
                                   python_->torch()->full_version));
    }
}

}  // namespace khub
