#include <fmt/format.h>

#include <chrono>
#include <string>
#include <vector>

#include "author/build/build_steps.hpp"
#include "author/build/kernel_source.hpp"
#include "author/build/package.hpp"
#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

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

/// A `build.ninja` that keeps its logs in `work_folder`. Throws `Errc::invalid_input` for text that
/// Ninja's syntax cannot express.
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

class Runner {
public:
    Runner(const CompilationContext& context, const Compilation& plan)
        : context_(context),
          plan_(plan),
          folder_(fs::canonical(context.source.folder)),
          work_(fmt::format("{}/{}", work_folder_name, plan.variant)) {}

    BuildOutcome run() {
        make_work_folder(context_.source, plan_.variant);
        const auto lock = FileLock::acquire(folder_ / work_ / "lock", std::chrono::hours(24));
        const BuildSteps recipe(context_.source, plan_, work_);
        Package package(context_.source, plan_.variant, plan_.backend, recipe.code_identity());

        const std::vector<BuildStep> steps = recipe.prepare(package.id());
        replace_file(folder_ / work_ / "build.ninja", ninja_text(steps, work_));
        replace_file(folder_ / "build/compile_commands.json",
                     compile_commands_text(steps, folder_));

        const std::size_t compiled = run_ninja(steps);
        remove_other_libraries(steps.back().output);
        package.add_library(folder_ / steps.back().output, plan_.archs);
        BuildOutcome outcome = package.write(context_.python);
        outcome.compiled = compiled;
        return outcome;
    }

private:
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
};

}  // namespace

BuildOutcome run_compilation(const CompilationContext& context, const Compilation& compilation) {
    return Runner(context, compilation).run();
}

}  // namespace khub
