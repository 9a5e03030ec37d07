#include "suggestions.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace khub {
namespace {

/// Words that pip, uv, cargo and their like have taught, and what does that job here.
struct Habit {
    /// A pattern for the command's full name.
    std::string_view command;
    std::string_view words;
    std::string_view advice;
};

constexpr std::string_view token_advice =
    "a token in a command line can be seen by others; `khub auth login` asks for it or reads it "
    "from stdin, and KHUB_TOKEN works too";

constexpr Habit habits[] = {
    {"khub", "version", "did you mean `khub --version`?"},
    {"khub", "ls", "did you mean `khub list`?"},
    {"khub", "show", "did you mean `khub info`?"},
    {"khub", "find", "did you mean `khub search`?"},
    {"khub", "exec", "did you mean `khub run`?"},
    {"khub", "upload push release", "did you mean `khub publish`?"},
    {"khub", "config env", "`khub doctor` shows each setting, and where it comes from"},
    {"khub", "freeze", "`khub list` shows what is installed; `khub add` pins a kernel in a lock"},
    {"khub", "upgrade",
     "`khub install SPEC --upgrade` upgrades one kernel, and `khub update` a project"},
    {"khub", "init create", "`khub add SPEC` starts a project, and `khub new NAME` a kernel"},
    {"khub", "rm delete",
     "`khub uninstall` takes a kernel out of the environment, and `khub remove` out of a project"},
    {"khub", "download fetch pull get", "`khub install SPEC --no-link` only fills the cache"},
    {"khub", "compile", "`khub build` compiles a kernel, and `khub lock` pins a project"},
    {"khub", "unyank", "did you mean `khub yank --undo`?"},
    {"khub cache", "clean clear prune purge rm", "did you mean `khub cache gc`?"},
    {"khub *", "--index-url --extra-index-url --index -i --endpoint --registry",
     "`--hub URL` chooses the hub"},
    {"khub *", "--token", token_advice},
    {"khub *", "--gpu --arch --device --cuda --torch --platform",
     "`--target` describes a machine, as in `--target nvidia/h100,torch=2.13,cuda=13.0`"},
    {"khub install", "-r --requirement",
     "a project lists its kernels in `khub.toml`: `khub add SPEC` writes it, and `khub sync` "
     "installs it"},
    {"khub install", "-e --editable",
     "`khub install ./DIR --build` compiles a folder and installs it; run it again after an edit"},
    {"khub install", "--force --force-reinstall --reinstall",
     "a damaged build is repaired unasked, and `--upgrade` asks the hub for a newer one"},
    {"khub install", "--version --revision", "write it in the spec: `NAME@2` or `NAME@rev:BRANCH`"},
    {"khub add", "--version --revision", "write it in the spec: `NAME@2` or `NAME@rev:BRANCH`"},
    {"khub uninstall", "-y --yes", "khub asks no question, so leave it out"},
};

std::string habit_advice(const CommandPath& path, const std::string& word) {
    const std::string command = full_name(path);
    for (const Habit& habit : habits) {
        if (glob_match(habit.command, command) && contains(split(habit.words, ' '), word)) {
            return std::string(habit.advice);
        }
    }
    return "";
}

/// The one name that `word` is the start of, else the nearest in spelling.
std::string guess_among(const std::string& word, Strings names) {
    constexpr std::size_t shortest_start = 3;
    const auto starts = [&word](const std::string& name) { return name.starts_with(word); };
    if (word.size() - std::min(word.find_first_not_of('-'), word.size()) >= shortest_start &&
        std::ranges::count_if(names, starts) == 1) {
        return fmt::format("did you mean `{}`?", *std::ranges::find_if(names, starts));
    }
    return did_you_mean(word, names);
}

/// The full names of the commands below `path` that pass `test`, in backticks.
template <typename Test>
Strings commands_that(CommandPath path, const Test& test) {
    Strings found;
    const Command& parent = *path.back();
    path.emplace_back();
    for (const Command& child : parent.children) {
        path.back() = &child;
        if (test(child)) {
            found.push_back(fmt::format("`{}`", full_name(path)));
        }
        for (std::string& below : commands_that(path, test)) {
            found.push_back(std::move(below));
        }
    }
    return found;
}

}  // namespace

std::string suggest_command(const CommandPath& path, const std::string& word) {
    if (std::string advice = habit_advice(path, word); !advice.empty()) {
        return advice;
    }
    // `login` for `auth login`, and `cache install` for `install`.
    const Strings elsewhere =
        commands_that({path.front()}, [&word](const Command& one) { return one.name == word; });
    if (!elsewhere.empty()) {
        return fmt::format("did you mean {}?", join(elsewhere, " or "));
    }
    Strings names;
    for (const Command& child : path.back()->children) {
        names.push_back(child.name);
    }
    return guess_among(word == "ls" ? "list" : word, names);
}

std::string suggest_option(const CommandPath& path, const std::string& word) {
    if (std::string advice = habit_advice(path, word); !advice.empty()) {
        return advice;
    }
    // Any letter is near any other, so only long names are guessed.
    Strings names;
    for (const Command* command : path) {
        for (const Parameter& parameter : command->parameters) {
            if (std::string name = split(parameter.name, ',').back(); name.starts_with("--")) {
                names.push_back(std::move(name));
            }
        }
    }
    const Strings owners = commands_that({path.front()}, [&word](const Command& one) {
        return std::ranges::any_of(one.parameters, [&word](const Parameter& parameter) {
            return contains(split(parameter.name, ','), word);
        });
    });
    if (!owners.empty()) {
        return fmt::format("it is an option of {}", join(owners, ", "));
    }
    return guess_among(word.starts_with("--") ? word : "-" + word, names);
}

std::string suggest_for_argument(const CommandPath& path, const std::string& word) {
    const std::string command = full_name(path);
    if (command == "khub auth login") {
        return std::string(token_advice);
    }
    if (command.starts_with("khub ") && contains(word, "=")) {
        return "a target is one word, joined by commas: `nvidia/h100,torch=2.13,cuda=13.0`";
    }
    return "";
}

}  // namespace khub
