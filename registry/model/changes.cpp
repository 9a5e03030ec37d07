#include "model/changes.hpp"

#include "common/refusal.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_ref_name_bytes = 255;

std::vector<PullRequest> select_pull_requests(Sql& sql, std::string_view condition,
                                              const Row& parameters) {
    std::vector<PullRequest> found;
    const auto statement = fmt::format(
        "SELECT number, title, description, author, branch, base_commit, status, created_at "
        "FROM pull_requests WHERE {} ORDER BY number DESC",
        condition);
    for (const auto& row : sql.query(statement, parameters)) {
        found.push_back({row[0].integer(), row[1].text, row[2].text, row[3].text, row[4].text,
                         row[5].text, row[6].text, row[7].integer()});
    }
    return found;
}

bool same_file(const RepoFile* left, const RepoFile* right) {
    return left == nullptr || right == nullptr ? left == right : *left == *right;
}

void apply(const Change& change, Files& files) {
    const auto& path = change.file.path;
    if (change.kind == Change::Kind::write) {
        files.insert_or_assign(path, change.file);
        return;
    }
    const auto count = files.size();
    if (change.kind == Change::Kind::delete_file) {
        files.erase(path);
    } else {
        files.erase(files.lower_bound(path + '/'), files.lower_bound(path + '0'));
    }
    if (files.size() == count) {
        throw Refusal(404, fmt::format("`{}` cannot be deleted: it does not exist", path),
                      "EntryNotFound");
    }
}

void require_open(const PullRequest& request) {
    if (request.status != "open") {
        throw Refusal(409, fmt::format("pull request {} is {}", request.number, request.status));
    }
}

}  // namespace

std::vector<PullRequest> list_pull_requests(Sql& sql, const std::string& repo_id) {
    return select_pull_requests(sql, "repo_id = $1", {repo_id});
}

PullRequest load_pull_request(Sql& sql, const std::string& repo_id, std::int64_t number) {
    const auto found = select_pull_requests(sql, "repo_id = $1 AND number = $2", {repo_id, number});
    if (found.empty()) {
        throw Refusal(404, "there is no such pull request");
    }
    return found.front();
}

Editor::Editor(Sql& sql, History& history, Actor actor, const std::string& repo_id)
    : sql_(sql), history_(history), actor_(std::move(actor)), repo_(load_repo(sql, repo_id)) {}

void Editor::record(std::string_view action, std::string_view detail) {
    audit(sql_, actor_, action, repo_.name.to_string(), detail);
}

void Editor::create_ref(const std::string& ref, const std::optional<std::string>& revision,
                        bool overwrite) {
    const auto name = ref.substr(ref.find('/', std::string_view("refs/").size()) + 1);
    require_valid_revision(name);
    if (name.starts_with("refs/") || name == "HEAD" || is_commit_id(name) ||
        name.size() > max_ref_name_bytes) {
        throw Refusal(400, fmt::format("`{}` cannot name a branch or a tag", name));
    }
    // Branches and tags share one namespace, so that a revision's name is never ambiguous.
    if (const auto existing = repo_.find_ref(name); existing && !(overwrite && existing == ref)) {
        throw Refusal(409, fmt::format("`{}` already exists", *existing));
    }
    const auto commit =
        revision ? history_.at(sql_, repo_, *revision)->commit.id
                 : insert_commit(sql_, repo_.id, {.title = "Initial commit", .author = actor_.name},
                                 Tree(Files{}));
    set_refs(sql_, repo_.id, {{ref, commit}});
    record("ref.create", ref + ' ' + commit);
}

void Editor::remove_ref(const std::string& ref) {
    if (ref == "refs/heads/main") {
        throw Refusal(403, "the branch `main` cannot be deleted");
    }
    if (!repo_.refs.contains(ref)) {
        refuse_unknown_revision(repo_, ref);
    }
    set_refs(sql_, repo_.id, {{ref, ""}});
    record("ref.delete", ref + ' ' + repo_.refs.at(ref));
}

void Editor::require_uploaded(const std::vector<Change>& changes) {
    for (const auto& [kind, file] : changes) {
        if (kind != Change::Kind::write) {
            continue;
        }
        const auto content = find_content(sql_, repo_.id, file.content_id());
        if (!content || content->size != file.size) {
            throw Refusal(422, fmt::format("the content of `{}` has not been uploaded", file.path));
        }
    }
}

std::string Editor::add_commit(const Snapshot& parent, const Tree& tree, const std::string& title,
                               const std::string& message) {
    if (tree.root() == parent.tree.root()) {
        return parent.commit.id;
    }
    return insert_commit(
        sql_, repo_.id,
        {.parent = parent.commit.id, .title = title, .message = message, .author = actor_.name},
        tree);
}

Committed Editor::commit(const Proposal& proposal) {
    auto ref = repo_.find_ref(proposal.revision);
    auto base = history_.at(sql_, repo_, proposal.revision);
    const bool adds_to_request =
        ref && ref->starts_with(pull_request_prefix) && !proposal.as_pull_request;
    if (adds_to_request) {
        require_open(load_pull_request(
            sql_, repo_.id, parse_integer(ref->substr(pull_request_prefix.size())).value()));
    } else if (!ref || !ref->starts_with(branch_prefix)) {
        throw Refusal(400, fmt::format("`{}` is not a branch", proposal.revision));
    }
    if (proposal.parent && proposal.as_pull_request) {
        base = history_.at(sql_, repo_, *proposal.parent);
    } else if (proposal.parent && !base->commit.id.starts_with(*proposal.parent)) {
        throw Refusal(412, fmt::format("`{}` has moved from {} to {}", proposal.revision,
                                       *proposal.parent, base->commit.id));
    }

    auto files = base->tree.files();
    for (const auto& change : proposal.changes) {
        apply(change, files);
    }
    const Tree tree(files);
    require_uploaded(proposal.changes);
    Committed result{add_commit(*base, tree, proposal.title, proposal.message), std::nullopt};
    if (proposal.as_pull_request) {
        result.pull_request =
            open_pull_request(*ref, base->commit.id, proposal.title, proposal.message);
        ref = PullRequest{*result.pull_request}.ref();
    }
    if (result.commit != base->commit.id) {
        set_refs(sql_, repo_.id, {{*ref, result.commit}});
        record("commit", *ref + ' ' + result.commit);
    }
    return result;
}

std::int64_t Editor::open_pull_request(const std::string& branch, const std::string& base_commit,
                                       const std::string& title, const std::string& description) {
    const PullRequest request{
        sql_.query("SELECT COALESCE(MAX(number), 0) + 1 FROM pull_requests WHERE repo_id = $1",
                   {repo_.id})[0][0]
            .integer()};
    sql_.query(
        "INSERT INTO pull_requests VALUES ($1, $2, $3, $4, $5, $6, $7, 'open', $8)",
        {repo_.id, request.number, title, description, actor_.name, branch, base_commit, now()});
    set_refs(sql_, repo_.id, {{request.ref(), base_commit}});
    record("pull-request.open", request.ref() + ' ' + branch);
    return request.number;
}

void Editor::merge_pull_request(std::int64_t number) {
    const auto request = load_pull_request(sql_, repo_.id, number);
    require_open(request);
    const auto base = history_.at(sql_, repo_, request.base_commit);
    const auto proposed = history_.at(sql_, repo_, request.ref());
    const auto head = history_.at(sql_, repo_, request.branch);

    auto files = head->tree.files();
    auto paths = proposed->tree.files();
    paths.merge(base->tree.files());
    for (const auto& [path, unused] : paths) {
        const auto* before = base->tree.find_file(path);
        const auto* wanted = proposed->tree.find_file(path);
        const auto* current = head->tree.find_file(path);
        if (same_file(before, wanted) || same_file(current, wanted)) {
            continue;
        }
        if (!same_file(before, current)) {
            throw Refusal(409, fmt::format("`{}` was also changed on the branch", path));
        }
        if (wanted == nullptr) {
            files.erase(path);
        } else {
            files.insert_or_assign(path, *wanted);
        }
    }
    const auto commit = add_commit(
        *head, Tree(files), fmt::format("{} (#{})", request.title, number), request.description);
    set_refs(sql_, repo_.id, {{request.branch, commit}});
    record("commit", request.branch + ' ' + commit);
    set_pull_request_status(number, "merged");
}

void Editor::set_pull_request_status(std::int64_t number, const std::string& status) {
    const auto request = load_pull_request(sql_, repo_.id, number);
    if (request.status == "merged") {
        require_open(request);
    }
    sql_.query("UPDATE pull_requests SET status = $1 WHERE repo_id = $2 AND number = $3",
               {status, repo_.id, number});
    record("pull-request.status", request.ref() + ' ' + status);
}

}  // namespace khub::registry
