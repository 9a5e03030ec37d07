#include "pages/release_view.hpp"

#include <tuple>

#include "base/encoding.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub::registry {
namespace {

/// Also accepts what `torch.__version__` prints, such as `2.13.0+cu130`.
void set_version(Target& target, std::string_view attribute, std::string_view text,
                 std::string_view title) {
    if (trim(text).empty() || attribute.empty()) {
        return;
    }
    const auto version = Version::try_parse(trim(text.substr(0, text.find('+'))));
    if (!version) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a version of {}", text, title));
    }
    target.set(attribute, version->to_string());
}

}  // namespace

const Hardware& Hardware::get() {
    static const Hardware hardware;
    return hardware;
}

Hardware::Hardware() : catalog_(Catalog::load()) {
    PluginCall::report_crashes();
    for (const auto& problem : backends_.problems()) {
        log_line("warning: " + problem.message());
    }
    const TargetParser parser(backends_, catalog_.tags());
    for (const auto& [tag, definition] : catalog_.tags()) {
        try {
            const auto targets = parser.parse(tag);
            if (targets.size() == 1 && targets[0].has_host() &&
                targets[0].find("arch") != nullptr) {
                devices_.push_back(tag);
            }
        } catch (const Error&) {
            continue;  // The plugin for this tag's backend is not installed.
        }
    }
    devices_.insert(devices_.begin(), std::string(host_kind));
}

Target Hardware::target_of(const std::string& device) const {
    // Pass only listed names to the parser, which would read a file for `@FILE`.
    if (!contains(devices_, device)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a known device", device));
    }
    return TargetParser(backends_, catalog_.tags()).parse(device).front();
}

Machine Hardware::machine(const Form& form) const {
    auto target = target_of(form.get("device"));
    const auto& kind = backends_.require(target.kind()).kind();
    set_version(target, "torch", form.get("torch"), "Torch");
    set_version(target, "tvm_ffi", form.get("tvm_ffi"), "tvm-ffi");
    set_version(target, kind.toolkit_attribute, form.get("toolkit"), "the toolkit");
    if (!names_a_framework(target)) {
        throw Error(Errc::invalid_input, "give your version of Torch or of tvm-ffi");
    }
    if (const auto cpu = form.get("cpu"); !cpu.empty()) {
        target.set_on_host("machine", cpu);
    }
    return machine_of(kind, {target}, {"x86_64", "linux"});
}

Candidate Hardware::judge(const Build& build, const Machine& machine) const {
    return judge_build(build, machine, plugin_judge(backends_));
}

Strings Hardware::codes_for(const std::string& device, const Strings& codes) const {
    const auto target = target_of(device);
    const auto& backend = backends_.require(target.kind());
    const auto prefix = target.kind() + ':';
    Strings usable;
    for (const auto& code : codes) {
        BuildNeeds needs;
        if (code.starts_with(prefix) && code != prefix) {
            needs.archs = {code.substr(prefix.size())};
        }
        if (code.starts_with("*:") ||
            (code.starts_with(prefix) &&
             backend.judge("torch-" + target.kind(), needs, target).judgement.verdict() !=
                 Verdict::no)) {
            usable.push_back(code);
        }
    }
    return usable;
}

Value select_options(const Strings& values, const std::string& chosen) {
    Value options = Value::array();
    for (const auto& value : values) {
        options.push_back(Value::object({{"value", value}, {"chosen", value == chosen}}));
    }
    return options;
}

namespace {

constexpr std::chrono::seconds page_patience{5};

Signature check_signature(std::string_view bundle_text, std::string_view metadata,
                          const sigstore::TrustedRoot& root) {
    try {
        const auto bundle = sigstore::Bundle::parse(bundle_text);
        if (bundle.certificate.empty()) {
            const auto id = to_hex(from_base64(bundle.key_hint).value_or(""));
            return {"unchecked", is_hex(id, 64) ? "names key:" + id : "made with an unnamed key"};
        }
        return {"verified", sigstore::verify_keyless(bundle, metadata, root).signer()};
    } catch (const Error& error) {
        return {error.code() == Errc::untrusted ? "unchecked" : "invalid", error.message()};
    }
}

struct GridRow {
    Framework framework;
    std::optional<Version> version;

    /// Sorts the newest version first, and rows without a version last.
    bool operator<(const GridRow& other) const {
        return std::tie(framework, other.version) < std::tie(other.framework, version);
    }

    [[nodiscard]] std::string title() const {
        const auto name = framework_title(framework);
        if (!version) {
            return framework == Framework::sdk ? std::string(name) : fmt::format("Any {}", name);
        }
        return fmt::format("{} {}{}", name, version->to_string(),
                           framework == Framework::torch_stable_abi ? " and later" : "");
    }
};

using GridColumn = std::pair<std::string, std::optional<Version>>;

std::string platform_of(const VariantName& name) {
    if (!name.is_compiled()) {
        return "any CPU";
    }
    return name.machine + (name.os == "linux" ? "" : ' ' + name.os) +
           (name.cxx11_abi == false ? " cxx98" : "");
}

}  // namespace

ReleaseView::ReleaseView(Registry& registry, const Repo& repo, std::string_view revision)
    : registry_(registry), repo_(repo), snapshot_(registry.snapshot(repo, revision)) {}

std::optional<std::string> ReleaseView::read(std::string_view path, std::size_t limit) const {
    const auto* file = snapshot_->tree.find_file(path);
    if (file == nullptr || file->size > limit) {
        return std::nullopt;
    }
    auto* mirror = registry_.mirror_of(repo_);
    if (mirror != nullptr && !find_content(registry_.database, repo_.id, file->content_id())) {
        try {
            mirror->download(repo_, snapshot_->commit.id, *file)->wait_for(page_patience);
        } catch (const Refusal&) {
            return std::nullopt;
        }
    }
    return read_content(registry_.storage, repo_.id, *file, limit);
}

std::vector<BuildView> ReleaseView::builds(const Advisories& advisories) const {
    const auto& tree = snapshot_->tree;
    std::vector<BuildView> views;
    for (auto& [variant, size, facts] : registry_.kernels.builds(
             tree,
             [this](const RepoFile& file, std::size_t limit) { return read(file.path, limit); })) {
        const auto folder = "build/" + variant;
        std::vector<RepoFile> files;
        for (const auto& entry : tree.below(folder)) {
            if (!entry.is_folder) {
                files.push_back(static_cast<const RepoFile&>(entry));
            }
        }
        BuildView view{{variant, facts.needs, files_hash(files_below(files, folder)), size},
                       std::move(facts)};
        if (const auto* yank = advisories.find(snapshot_->commit.id, view.build)) {
            view.yank = *yank;
        }
        views.push_back(std::move(view));
    }
    return views;
}

Signature ReleaseView::signature(const std::string& variant) const {
    static Cache<Signature> verdicts(std::size_t{2} << 20);
    const auto& tree = snapshot_->tree;
    const auto* bundle = tree.find_file(fmt::format("build/{}/{}", variant, signature_file));
    const auto* metadata = tree.find_file(fmt::format("build/{}/{}", variant, metadata_file));
    if (bundle == nullptr) {
        return {"unsigned"};
    }
    if (metadata == nullptr) {
        return {"invalid", "the `metadata.json` that it signs is missing"};
    }
    const auto key = bundle->content_id() + metadata->content_id();
    if (const auto known = verdicts.find(key)) {
        return *known;
    }
    const auto bundle_text = read(bundle->path, sigstore::max_bundle_bytes);
    const auto metadata_text = read(metadata->path, max_metadata_bytes);
    if (!bundle_text || !metadata_text) {
        return {"unchecked", "its files cannot be read"};
    }
    const auto verdict =
        check_signature(*bundle_text, *metadata_text, registry_.options.trusted_root);
    return *verdicts.add(key, verdict, verdict.detail.size());
}

Value build_grid(const std::vector<BuildView>& builds) {
    std::map<GridRow, std::map<GridColumn, std::vector<Value>>> grid;
    std::set<GridColumn> columns;
    for (const auto& view : builds) {
        if (const auto name = VariantName::parse(view.build.variant)) {
            const GridColumn column{name->backend.empty() ? "any" : name->backend, name->toolkit};
            columns.insert(column);
            grid[{name->framework, name->framework_version}][column].push_back(
                Value::object({{"platform", platform_of(*name)},
                               {"variant", view.build.variant},
                               {"yanked", view.yank.has_value()}}));
        }
    }
    Strings headings;
    for (const auto& [backend, toolkit] : columns) {
        headings.push_back(backend + (toolkit ? ' ' + toolkit->to_string() : ""));
    }
    Value rows = Value::array();
    for (auto& [row, built] : grid) {
        Value cells = Value::array();
        for (const auto& column : columns) {
            cells.push_back(Value::object({{"built", Value::array(built[column])}}));
        }
        rows.push_back(Value::object({{"framework", row.title()}, {"cells", cells}}));
    }
    return grid.empty() ? Value() : Value::object({{"columns", headings}, {"rows", rows}});
}

}  // namespace khub::registry
