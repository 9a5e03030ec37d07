#include "author/publish/publish.hpp"

#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct PublishArguments {
    std::string folder = ".";
    PublishOptions options;
};

Value describe(const Publication& publication, bool dry_run) {
    const BranchOutcome& release = publication.release;
    Strings pull_requests;
    for (const BranchOutcome* outcome : {&release, &publication.card}) {
        if (outcome->pull_request) {
            pull_requests.push_back(*outcome->pull_request);
        }
    }
    return Value::object({
        {"kernel", publication.repo.to_string()},
        {"version", version_of_branch(publication.branch)},
        {"branch", publication.branch},
        {"commit", dry_run ? Value() : Value(release.commit)},
        {"variants", publication.variants},
        {"signer", publication.signer.empty() ? Value() : Value(publication.signer)},
        {"dry_run", dry_run},
        {"changed", release.changed || publication.card.changed},
        {"written", release.written},
        {"deleted", release.deleted},
        {"card", publication.card.changed},
        {"uploaded_bytes", release.uploaded_bytes + publication.card.uploaded_bytes},
        {"pull_requests", pull_requests},
    });
}

std::string spec_of(const Publication& publication) {
    const auto version = version_of_branch(publication.branch);
    return fmt::format("{}@{}", publication.repo.to_string(),
                       version ? std::to_string(*version) : "rev:" + publication.branch);
}

void print_plan(const Publication& publication, Console& console) {
    const BranchOutcome& release = publication.release;
    if (release.changed) {
        console.line(fmt::format("Would publish {} ({})", spec_of(publication),
                                 count_of(publication.variants.size(), "build")));
    }
    for (const std::string& path : release.written) {
        console.line("  write  " + path);
    }
    for (const std::string& path : release.deleted) {
        console.line("  delete " + path);
    }
    if (publication.card.changed) {
        console.line("Would update README.md on main");
    }
}

void print_outcome(const Publication& publication, Console& console) {
    const BranchOutcome& release = publication.release;
    if (release.changed) {
        console.prose(fmt::format(
            "{} {} at {} ({}, {} uploaded)", release.pull_request ? "Proposed" : "Published",
            spec_of(publication), release.commit, count_of(publication.variants.size(), "build"),
            format_size(release.uploaded_bytes)));
        for (const std::string& variant : publication.variants) {
            console.line("  " + variant);
        }
        if (!publication.signer.empty()) {
            console.line("Signed by " + publication.signer);
        }
    }
    if (release.pull_request) {
        console.line("Pull request: " + *release.pull_request);
    }
    if (publication.card.changed) {
        console.line(publication.card.pull_request
                         ? "Pull request for the card: " + *publication.card.pull_request
                         : "Updated README.md on main");
    }
}

int run_publish(const PublishArguments& arguments, Services& services, Console& console) {
    PublishOptions options = arguments.options;
    options.folder = arguments.folder;
    if (!path_exists(options.folder) && glob_match("[!./]*/?*", arguments.folder)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a folder", arguments.folder))
            .with_hint(fmt::format("if it is the repository, write `--repo-id {}`",
                                   shell_quote(arguments.folder)));
    }
    const Publication publication = publish(options, services.hub(), services, console);

    console.result(describe(publication, options.dry_run));
    if (!publication.release.changed) {
        console.line(fmt::format("{} is up to date", spec_of(publication)));
        if (is_file(options.folder / "build.toml")) {
            console.note("`khub publish` compiles nothing; after an edit, run `khub build` first");
        }
    }
    options.dry_run ? print_plan(publication, console) : print_outcome(publication, console);
    return 0;
}

}  // namespace

void define_publish(Command& root) {
    const auto arguments = std::make_shared<PublishArguments>();
    PublishOptions& options = arguments->options;
    root.add("publish", Section::authors, "Check a kernel's builds and publish them to a hub")
        .example("khub publish")
        .example("khub publish dist --repo-id acme/gelu --key acme.key --dry-run")
        .argument("DIR", &arguments->folder, "The kernel's folder, or a folder of builds")
        .option("--repo-id", "OWNER/NAME", &options.repo_id,
                "The repository, in place of build.toml's")
        .option("--branch", "NAME", &options.branch, "The branch, in place of the version's")
        .option("--key", "FILE", &options.key, "Sign with this private key")
        .flag("--private", options.is_private, "Create the repository as a private one")
        .flag("--create-pr", options.create_pr, "Open a pull request, and move no branch")
        .flag("--strict", options.strict, "Treat warnings as errors")
        .flag("--allow-narrowing", options.allow_narrowing,
              "Replace builds with ones for fewer devices")
        .flag("--dry-run", options.dry_run, "Check, and show what would change")
        .runs(arguments, run_publish);
}

}  // namespace khub
