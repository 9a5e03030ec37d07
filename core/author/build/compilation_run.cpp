#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <string>
#include <vector>

#include "author/build/compilation.hpp"
#include "author/build/kernel_source.hpp"
#include "author/build/package.hpp"
#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

/// One run of a compiler or linker. Paths are relative to the kernel's folder.
struct BuildStep {
    std::string description;
    Strings arguments;
    Strings inputs;
    std::string output;
    /// Where the compiler lists the headers that it read; empty for the linker.
    std::string depfile;
    /// See `Language::bare_dollars`.
    bool bare_dollars = false;
};

constexpr std::string_view rules = R"(
rule compile
  command = $line
  description = $label
  depfile = $headers
  deps = gcc

rule link
  command = $line
  description = $label
)";

void refuse_characters(std::string_view text, std::string_view characters, std::string_view what) {
    if (text.find_first_of(characters) != std::string_view::npos) {
        throw Error(Errc::invalid_input,
                    fmt::format("Ninja cannot take {}, as in {}", what, to_json(text)));
    }
}

std::string as_value(std::string_view text) {
    refuse_characters(text, std::string_view("\n\r\0", 3), "a line break or NUL in a flag or path");
    return replace_all(text, "$", "$$");
}

std::string as_path(std::string_view path) {
    refuse_characters(path, "|", "`|` in a path");
    return replace_all(replace_all(as_value(path), " ", "$ "), ":", "$:");
}

std::string command_line(const BuildStep& step) {
    Strings words;
    for (const std::string& argument : step.arguments) {
        words.push_back(as_value(shell_quote(argument)));
    }
    if (step.bare_dollars) {
        words.push_back(as_value("&& sed -i 's/[$]/$$/g' " + shell_quote(step.depfile)));
    }
    return join(words, " ");
}

/// A `build.ninja` that keeps its logs in `work_folder`. Throws `Errc::invalid_input` for text
/// that Ninja has no way to spell.
std::string ninja_text(const std::vector<BuildStep>& steps, const std::string& work_folder) {
    std::string text =
        fmt::format("# Written by `khub build`.\nbuilddir = {}\n{}", as_value(work_folder), rules);
    for (const BuildStep& step : steps) {
        text += fmt::format("\nbuild {}: {}", as_path(step.output),
                            step.depfile.empty() ? "link" : "compile");
        for (const std::string& input : step.inputs) {
            text += " " + as_path(input);
        }
        text += fmt::format("\n  line = {}\n  label = {}\n", command_line(step),
                            as_value(step.description));
        if (!step.depfile.empty()) {
            text += fmt::format("  headers = {}\n", as_value(step.depfile));
        }
    }
    return text;
}

/// The compilers' steps as a `compile_commands.json`.
std::string compile_commands_text(const std::vector<BuildStep>& steps, const fs::path& folder) {
    Value entries = Value::array();
    for (const BuildStep& step : steps) {
        if (!step.depfile.empty()) {
            entries.push_back(Value::object({{"directory", folder.string()},
                                             {"file", step.inputs.front()},
                                             {"arguments", step.arguments},
                                             {"output", step.output}}));
        }
    }
    return to_pretty_json(entries) + "\n";
}

/// A name that every tool takes, and that no other path gets.
std::string plain_name(const std::string& path) {
    std::string name = fs::path(path).stem().string().substr(0, 80);
    std::ranges::replace_if(name, [](unsigned char each) { return std::isalnum(each) == 0; }, '_');
    return name + "-" + sha256_hex(path).substr(0, 8);
}

/// Commands run in the kernel's folder and use relative paths. So its own name, whatever is in it,
/// reaches neither a compiler nor the library.
class Runner {
public:
    Runner(const CompilationContext& context, const Compilation& plan)
        : context_(context),
          plan_(plan),
          folder_(fs::canonical(context.source.folder)),
          work_(fmt::format("{}/{}", work_folder_name, plan.variant)),
          files_(NativeFiles::find(context.source)) {}

    BuildOutcome run() {
        make_work_folder(context_.source, plan_.variant);
        const auto lock = FileLock::acquire(folder_ / work_ / "lock", std::chrono::hours(24));
        Package package(context_.source, plan_.variant, plan_.backend, code_identity());

        replace_file(folder_ / work_ / "include/registration.h", render_template("registration.h"));
        translate();
        std::vector<BuildStep> steps;
        for (const CompileUnit& unit : plan_.units) {
            steps.push_back(compile_step(unit, uses_id(unit) ? package.id() : ""));
        }
        steps.push_back(link_step(steps, package.id() + plan_.framework.library_suffix));
        replace_file(folder_ / work_ / "build.ninja", ninja_text(steps, work_));
        replace_file(folder_ / "build/compile_commands.json",
                     compile_commands_text(steps, folder_));

        const std::size_t compiled = run_ninja(steps);
        remove_other_libraries(steps.back().output);
        package.add_library(folder_ / steps.back().output, plan_.archs);
        BuildOutcome outcome = package.write(&context_.python);
        outcome.compiled = compiled;
        return outcome;
    }

private:
    /// Reads every input once, and notes on the way which of them use the id.
    std::string code_identity() {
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

    /// The id changes with every edit. Were it on every command line, so would every object.
    [[nodiscard]] bool uses_id(const CompileUnit& unit) const {
        return header_uses_id_ || id_users_.contains(unit.path) ||
               contains(join(unit.flags, " "), plan_.framework.id_macro);
    }

    /// Where the unit's compiler finds a path of the manifest.
    [[nodiscard]] std::string seen_by(const CompileUnit& unit, const std::string& path) const {
        if (!unit.language.translate.empty()) {
            return work_ + "/translated/" + path;
        }
        // A compiler would take the first for an option, and the second for a file of options.
        return path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
    }

    [[nodiscard]] Strings arguments_of(const CompileUnit& unit) const {
        Strings arguments = unit.language.command;
        for (const Strings* defines : {&plan_.toolchain.defines, &plan_.framework.defines}) {
            for (const std::string& define : *defines) {
                arguments.push_back("-D" + define);
            }
        }
        for (const std::string& folder : unit.includes) {
            arguments.push_back("-I" + seen_by(unit, folder));
        }
        if (is_folder(folder_ / "csrc")) {  // kernel-builder always searches this one.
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
        append(arguments, unit.flags);
        return arguments;
    }

    [[nodiscard]] BuildStep compile_step(const CompileUnit& unit, const std::string& id) const {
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
            // Such a compiler still takes the name in an `#include`.
            const std::string stand_in = stem + fs::path(input).extension().string();
            replace_file(folder_ / stand_in, fmt::format("#include <{}>\n", input));
            step.arguments.emplace_back("-I.");
            input = stand_in;
        }
        append(step.arguments, {"-MD", "-MF", step.depfile, "-c", input, "-o", step.output});
        return step;
    }

    [[nodiscard]] BuildStep link_step(const std::vector<BuildStep>& compiles,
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

    void translate() const {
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

    /// Returns how many files were compiled.
    [[nodiscard]] std::size_t run_ninja(const std::vector<BuildStep>& steps) const {
        std::vector<std::optional<FileStamp>> before;
        before.reserve(steps.size());
        for (const BuildStep& step : steps) {
            before.push_back(stamp_of(folder_ / step.output));
        }
        ProcessOptions options{.arguments = {plan_.ninja.string(), "-f", work_ + "/build.ninja"},
                               .folder = folder_};
        if (context_.request.jobs > 0) {
            append(options.arguments, {"-j", std::to_string(context_.request.jobs)});
        }
        if (!context_.request.quiet) {
            options.output = ProcessOptions::Output::to_stderr;
        }
        const ProcessResult result = run_process(options);
        if (!result.succeeded()) {
            throw Error(Errc::failure,
                        fmt::format("cannot build `{}`: Ninja {}", plan_.variant, result.ending()))
                .with_notes(split_lines(result.out + result.err))
                .with_hint("correct the first error above, and build again");
        }
        std::size_t compiled = 0;
        for (std::size_t index = 0; index < plan_.units.size(); ++index) {
            compiled += stamp_of(folder_ / steps[index].output) != before[index] ? 1 : 0;
        }
        return compiled;
    }

    void remove_other_libraries(const fs::path& library) const {
        const fs::path parent = folder_ / library.parent_path();
        for (const std::string& name : list_folder(parent)) {
            if (name != library.filename()) {
                remove_tree(parent / name);
            }
        }
    }

    const CompilationContext& context_;
    const Compilation& plan_;
    fs::path folder_;
    std::string work_;
    NativeFiles files_;
    bool header_uses_id_ = false;
    std::set<std::string> id_users_;
};

}  // namespace

BuildOutcome run_compilation(const CompilationContext& context, const Compilation& compilation) {
    return Runner(context, compilation).run();
}

}  // namespace khub
