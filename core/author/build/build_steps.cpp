#include "author/build/build_steps.hpp"

#include <algorithm>
#include <cctype>

#include "author/build/package.hpp"
#include "base/atomic_file.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

/// A file name that every tool accepts and that is unique to `path`.
std::string plain_name(const std::string& path) {
    std::string name = fs::path(path).stem().string().substr(0, 80);
    std::ranges::replace_if(name, [](unsigned char each) { return std::isalnum(each) == 0; }, '_');
    return name + "-" + sha256_hex(path).substr(0, 8);
}

}  // namespace

BuildSteps::BuildSteps(const KernelSource& source, const Compilation& plan, std::string work)
    : plan_(plan),
      folder_(fs::canonical(source.folder)),
      work_(std::move(work)),
      files_(NativeFiles::find(source)),
      identity_(read_inputs()) {}

std::vector<BuildStep> BuildSteps::prepare(const std::string& id) const {
    replace_file(folder_ / work_ / "include/registration.h", render_template("registration.h"));
    translate();
    std::vector<BuildStep> steps;
    steps.reserve(plan_.units.size() + 1);
    for (const CompileUnit& unit : plan_.units) {
        steps.push_back(compile_step(unit, uses_id(unit) ? id : ""));
    }
    steps.push_back(link_step(steps, id + plan_.framework.library_suffix));
    return steps;
}

/// Hashes the inputs, and records which of them use the id macro.
std::string BuildSteps::read_inputs() {
    Hasher hasher(HashKind::sha256);
    const auto add = [&](const std::string& path) {
        const std::string text = read_file(folder_ / path);
        hasher.update(fmt::format("{} {}\n", path, text.size())).update(text);
        return contains(text, plan_.framework.id_macro);
    };
    for (const std::string& path : files_.headers) {
        header_uses_id_ = add(path) || header_uses_id_;
    }
    for (const CompileUnit& unit : plan_.units) {
        if (add(unit.path)) {
            id_users_.insert(unit.path);
        }
        hasher.update(shell_join(arguments_of(unit)));
    }
    for (const Strings* words : {&plan_.toolchain.linker, &plan_.toolchain.link_flags}) {
        hasher.update(shell_join(*words));
    }
    return hasher.update(plan_.toolchain.identity)
        .update(plan_.framework.installed.full_version)
        .finish_hex();
}

/// The id changes with every edit, so only units that use it get it. Otherwise every edit would
/// recompile everything.
bool BuildSteps::uses_id(const CompileUnit& unit) const {
    return header_uses_id_ || id_users_.contains(unit.path) ||
           contains(join(unit.flags, " "), plan_.framework.id_macro);
}

/// Where the unit's compiler finds a path of the manifest.
std::string BuildSteps::seen_by(const CompileUnit& unit, const std::string& path) const {
    if (!unit.language.translate.empty()) {
        return work_ + "/translated/" + path;
    }
    // A compiler reads a leading `-` as an option, and a leading `@` as a file of options.
    return path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
}

Strings BuildSteps::arguments_of(const CompileUnit& unit) const {
    Strings arguments = unit.language.command;
    for (const Strings* defines : {&plan_.toolchain.defines, &plan_.framework.defines}) {
        for (const std::string& define : *defines) {
            arguments.push_back("-D" + define);
        }
    }
    for (const std::string& folder : unit.includes) {
        arguments.push_back("-I" + seen_by(unit, folder));
    }
    if (is_folder(folder_ / "csrc")) {  // kernel-builder always searches `csrc`.
        arguments.push_back("-I" + seen_by(unit, "csrc"));
    }
    arguments.push_back("-I" + work_ + "/include");
    for (const std::string& folder : plan_.library_includes) {
        arguments.push_back("-I" + folder);
    }
    for (const Strings* folders : {&plan_.framework.includes, &plan_.toolchain.includes}) {
        for (const std::string& folder : *folders) {
            append(arguments, {"-isystem", folder});
        }
    }
    for (const std::string& flag : unit.language.file_flags) {
        arguments.push_back(replace_all(flag, "{name}", plain_name(unit.path)));
    }
    append(arguments, unit.flags);
    return arguments;
}

BuildStep BuildSteps::compile_step(const CompileUnit& unit, const std::string& id) const {
    const std::string stem = work_ + "/objects/" + plain_name(unit.path);
    BuildStep step{"Compiling " + unit.path,
                   arguments_of(unit),
                   {seen_by(unit, unit.path)},
                   stem + ".o",
                   stem + ".d"};
    step.bare_dollars = unit.language.bare_dollars;
    if (!id.empty()) {
        step.arguments.push_back(fmt::format("-D{}={}", plan_.framework.id_macro, id));
    }
    std::string input = step.inputs.front();
    if (input.find_first_of(unit.language.unsafe_in_paths) != std::string::npos) {
        // The compiler mangles this path as its input, but accepts it in an `#include`.
        const std::string stand_in = stem + fs::path(input).extension().string();
        replace_file(folder_ / stand_in, fmt::format("#include <{}>\n", input));
        step.arguments.emplace_back("-I.");
        input = stand_in;
    }
    append(step.arguments, {"-MD", "-MF", step.depfile, "-c", input, "-o", step.output});
    return step;
}

BuildStep BuildSteps::link_step(const std::vector<BuildStep>& compiles,
                                const std::string& library) const {
    BuildStep step{
        "Linking " + library, plan_.toolchain.linker, {}, work_ + "/library/" + library, ""};
    bool uses_openmp = false;
    for (const BuildStep& compile : compiles) {
        step.inputs.push_back(compile.output);
        uses_openmp = uses_openmp || contains(compile.arguments, "-fopenmp");
    }
    append(step.arguments, step.inputs);
    append(step.arguments, plan_.framework.link_flags);
    append(step.arguments, plan_.toolchain.link_flags);
    // Torch brings an OpenMP runtime, and a second one would compete with it.
    if (uses_openmp && plan_.framework.name != "torch") {
        step.arguments.emplace_back("-fopenmp");
    }
    append(step.arguments, {"-o", step.output});
    return step;
}

void BuildSteps::translate() const {
    const auto unit = std::ranges::find_if(
        plan_.units, [](const CompileUnit& each) { return !each.language.translate.empty(); });
    if (unit == plan_.units.end()) {
        return;
    }
    Strings arguments = unit->language.translate;
    arguments.push_back(work_ + "/translated");
    arguments.insert(arguments.end(), files_.sources.begin(), files_.sources.end());
    arguments.insert(arguments.end(), files_.headers.begin(), files_.headers.end());
    const ProcessResult result = run_process({.arguments = arguments, .folder = folder_});
    if (!result.succeeded()) {
        throw Error(Errc::failure, fmt::format("cannot translate the sources for {}: `{}` {}",
                                               plan_.backend, arguments[0], result.ending()))
            .with_notes(split_lines(result.err));
    }
}

}  // namespace khub
