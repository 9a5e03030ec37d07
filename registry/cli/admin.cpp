#include <fmt/format.h>

#include "admin/maintenance.hpp"
#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "cli/commands.hpp"
#include "model/repos.hpp"

namespace khub::registry {
namespace {

Storage open_storage(const Arguments& arguments) {
    return {arguments.storage(), Storage::IfAbsent::fail};
}

void say(std::string_view line) {
    fmt::print("{}\n", printable(line));
}

/// Prints records that all have the same members: as `{NAME: [...]}` with `--json`, otherwise in
/// columns.
void show(const Arguments& arguments, std::string_view name, const Value& records) {
    if (arguments.has("--json")) {
        fmt::print("{}\n",
                   printable_json(to_json(Value::object({{name, records}}), StrayBytes::escape)));
        return;
    }
    std::vector<Strings> lines(1);
    std::map<std::size_t, std::size_t> widths;
    for (const auto& record : records.items()) {
        Strings cells;
        lines[0].clear();
        for (const auto& member : record.members()) {
            auto text = member.is_array()  ? join(member.as_strings(), " ")
                        : member.is_null() ? "-"
                                           : member.as_string();
            auto& width = widths[cells.size()];
            width = std::max({width, text.size(), member.key().size()});
            cells.push_back(std::move(text));
            lines[0].push_back(member.key());
        }
        lines.push_back(std::move(cells));
    }
    for (const auto& cells : lines) {
        std::string line;
        for (std::size_t column = 0; column < cells.size(); ++column) {
            line += fmt::format("{:{}}  ", cells[column], widths[column]);
        }
        if (!line.empty()) {
            say(trim(line));
        }
    }
}

Value time_or_null(Timestamp time) {
    return time == 0 ? Value() : Value(format_time(time));
}

int token_create(const Arguments& arguments) {
    Token token{.name = arguments.get("--name", "token")};
    for (const std::string right : {"read", "write"}) {
        for (const auto& owner : arguments.all("--" + right)) {
            add_unique(token.scopes, right + ':' + owner);
        }
    }
    if (arguments.has("--admin")) {
        token.scopes = {"admin"};
    }
    if (token.scopes.empty()) {
        throw Error(Errc::usage, "a token needs a scope")
            .with_hint("give `--read NAMESPACE`, `--write NAMESPACE` or `--admin`");
    }
    if (const auto lifetime = arguments.get("--expires", "never"); lifetime != "never") {
        token.expires_at = now() + parse_duration(lifetime).count();
    }
    NewToken created;
    open_storage(arguments).database().write(
        [&](Sql& sql) { created = create_token(sql, {"operator"}, token); });
    say(arguments.has("--json")
            ? to_json(Value::object({{"id", created.id}, {"token", created.secret}}))
            : created.secret);
    return 0;
}

int token_list(const Arguments& arguments) {
    Value records = Value::array();
    for (const auto& token : list_tokens(open_storage(arguments).database())) {
        records.push_back(Value::object({{"id", token.id},
                                         {"name", token.name},
                                         {"state", token.state()},
                                         {"created", format_time(token.created_at)},
                                         {"expires", time_or_null(token.expires_at)},
                                         {"scopes", token.scopes}}));
    }
    show(arguments, "tokens", records);
    return 0;
}

int token_revoke(const Arguments& arguments) {
    open_storage(arguments).database().write(
        [&](Sql& sql) { revoke_token(sql, {"operator"}, arguments.get("ID")); });
    return 0;
}

int namespace_add(const Arguments& arguments) {
    open_storage(arguments).database().write(
        [&](Sql& sql) { add_namespace(sql, {"operator"}, arguments.get("NAME")); });
    return 0;
}

int namespace_list(const Arguments& arguments) {
    for (const auto& name : list_namespaces(open_storage(arguments).database())) {
        say(name);
    }
    return 0;
}

int show_audit(const Arguments& arguments) {
    const auto since =
        arguments.has("--since") ? now() - parse_duration(arguments.get("--since")).count() : 0;
    const auto text_or_null = [](const Cell& cell) {
        return cell.text.empty() ? Value() : Value(cell.text);
    };
    Value records = Value::array();
    for (const auto& row : open_storage(arguments).database().query(
             "SELECT at, actor, token_id, address, action, subject, detail FROM audit "
             "WHERE at >= $1 ORDER BY id",
             {since})) {
        records.push_back(Value::object({{"time", format_time(row[0].integer())},
                                         {"actor", row[1].text},
                                         {"token", text_or_null(row[2])},
                                         {"address", text_or_null(row[3])},
                                         {"action", row[4].text},
                                         {"subject", row[5].text},
                                         {"detail", text_or_null(row[6])}}));
    }
    show(arguments, "events", records);
    return 0;
}

int fsck(const Arguments& arguments) {
    auto storage = open_storage(arguments);
    const auto report =
        check_storage(storage, {arguments.has("--quick"), arguments.has("--repair")});
    for (const auto& problem : report.problems) {
        say(problem);
    }
    say(fmt::format("checked {} and {}: {}", count_of(report.commits, "commit"),
                    count_of(report.blobs, "file"), count_of(report.problems.size(), "problem")));
    return report.problems.empty() ? 0 : exit_status(Errc::integrity);
}

int gc(const Arguments& arguments) {
    const auto cutoff = now() - parse_duration(arguments.get("--min-age", "1d")).count();
    const bool dry_run = arguments.has("--dry-run");
    auto storage = open_storage(arguments);
    const auto report = collect_garbage(storage, cutoff, dry_run);
    say(fmt::format("{} {} ({})", dry_run ? "would remove" : "removed",
                    count_of(report.blobs, "file"), format_size(report.bytes)));
    return 0;
}

int compress(const Arguments& arguments) {
    auto storage = open_storage(arguments);
    const auto report = compress_storage(storage);
    for (const auto& problem : report.problems) {
        say(problem);
    }
    say(fmt::format("compressed {} from {} to {}", count_of(report.blobs, "file"),
                    format_size(report.bytes), format_size(report.compressed_bytes)));
    return report.problems.empty() ? 0 : exit_status(Errc::failure);
}

int copy(const Arguments& arguments) {
    const StorageOptions to{arguments.get("TO_DIR"), arguments.get("--to-database"),
                            arguments.get("--to-blobs")};
    auto source = open_storage(arguments);
    Storage destination(to, Storage::IfAbsent::create);
    const auto report = copy_storage(source, destination, arguments.has("--overwrite"));
    if (const auto token = read_file_if_exists(arguments.storage().folder / admin_token_file)) {
        replace_file(to.folder / admin_token_file, *token, 0600);
    }
    say(fmt::format("copied {} {}, with {} ({})", report.repos,
                    report.repos == 1 ? "repository" : "repositories",
                    count_of(report.blobs, "new file"), format_size(report.bytes)));
    return 0;
}

}  // namespace

std::vector<Subcommand> admin_commands() {
    constexpr OptionSpec json{"--json", "", "Print one JSON object"};
    std::vector<Subcommand> commands{
        {"token create",
         "Make a token, and print it once",
         "./registry --name ci --write acme --expires 90d",
         {{"--name", "NAME", "Who holds it, as commits and logs will say"},
          {"--read", "NAMESPACE", "Let it read this namespace, or * for all", true},
          {"--write", "NAMESPACE", "Let it read and write this namespace, or * for all", true},
          {"--admin", "", "Let it do everything"},
          {"--expires", "TIME", "How long it lasts, such as 90d (default never)"},
          json},
         token_create},
        {"token list", "List the tokens", "./registry", {json}, token_list},
        {"token revoke",
         "End a token at once",
         "./registry ID",
         {{"ID", "", "The token's id"}},
         token_revoke},
        {"namespace add",
         "Make a namespace local, and drop what was mirrored under its name",
         "./mirror acme",
         {{"NAME", "", "The namespace"}},
         namespace_add},
        {"namespace list", "List the local namespaces", "./mirror", {}, namespace_list},
        {"audit",
         "Print the log of writes",
         "./registry --since 7d",
         {{"--since", "TIME", "Only the last stretch, such as 7d"}, json},
         show_audit},
        {"fsck",
         "Check every commit and file",
         "./registry --quick",
         {{"--quick", "", "Check sizes, not hashes"},
          {"--repair", "", "Forget damaged files, so that they are fetched or uploaded again"}},
         fsck},
        {"gc",
         "Remove the files that no commit needs",
         "./registry --dry-run",
         {{"--min-age", "TIME", "Keep uploads younger than this (default 1d)"},
          {"--dry-run", "", "Only say how much would go"}},
         gc},
        {"compress",
         "Compress the large files that have no compressed copy yet",
         "./registry",
         {},
         compress},
        {"copy",
         "Copy the registry to other storage, to move it or to back it up",
         "./registry ./backup",
         {{"TO_DIR", "", "The copy's folder"},
          {"--to-database", "URL", "The copy's postgresql://..."},
          {"--to-blobs", "URL", "The copy's s3://..."},
          {"--overwrite", "", "Replace a registry that is already there"}},
         copy}};
    for (auto& command : commands) {
        command.options.insert(command.options.begin(), folder_option);
        command.options.insert(command.options.end(), {database_option, blobs_option});
    }
    return commands;
}

}  // namespace khub::registry
