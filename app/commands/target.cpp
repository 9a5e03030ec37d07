#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "base/value.hpp"
#include "catalog/catalog.hpp"
#include "command.hpp"
#include "console.hpp"
#include "project_view.hpp"
#include "source/services.hpp"
#include "target/predicate.hpp"
#include "target/target.hpp"
#include "target/target_builder.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

void add_rows(std::vector<Strings>& rows, const Target& target, std::string_view prefix) {
    Strings features;
    for (const Value& attribute : target.attributes().members()) {
        const std::string& name = attribute.key();
        if (!name.starts_with(feature_prefix) || !attribute.is_bool()) {
            rows.push_back({fmt::format("  {}{}", prefix, name),
                            attribute.is_string() ? attribute.as_string() : to_json(attribute)});
        } else if (attribute.as_bool()) {
            features.push_back(name.substr(feature_prefix.size()));
        }
    }
    if (!features.empty()) {
        rows.push_back({fmt::format("  {}features", prefix), join(features, " ")});
    }
}

/// The targets of a spec, with this machine's `machine` and `os` where it leaves them out.
std::vector<Target> read_machine(Services& services, std::string_view spec) {
    std::vector<Target> targets = services.target_parser().parse(spec);
    for (Target& target : targets) {
        for (const char* attribute : {"machine", "os"}) {
            if (target.host().find(attribute) == nullptr) {
                target.set_on_host(attribute, services.backends().probe_host().string(attribute));
            }
        }
    }
    return targets;
}

/// `{"targets": [...]}`, which `--target @FILE` reads.
Value machine_json(const std::vector<Target>& targets) {
    Value listed = Value::array();
    for (const Target& target : targets) {
        listed.push_back(target.to_json());
    }
    return Value::object({{"targets", listed}});
}

/// A heading, then an attribute a line, the host's too.
void print_target(Console& console, const Target& target, bool with_host) {
    std::vector<Strings> rows{{"  kind", target.kind()}, {"  keys", join(target.keys(), " ")}};
    add_rows(rows, target, "");
    if (with_host && target.has_host()) {
        add_rows(rows, target.host(), "host.");
    }
    console.line(target.to_string());
    console.table({}, rows);
}

struct TargetAddFlags {
    std::string name;
    std::string spec;
};

int run_target_add(const TargetAddFlags& flags, Services& services, Console& console) {
    const auto project = Project::find(services);
    const bool is_new = !project || project->file().find_target(flags.name) == nullptr;
    const EditResult result = add_target(services, flags.name, flags.spec);
    console.line((is_new ? "Added the target " : "Replaced the target ") + flags.name);
    console.result(Value::object({{"changes", report_pin_changes(console, result.changes)}}));
    return 0;
}

void define_target_add(Command& root) {
    const auto flags = std::make_shared<TargetAddFlags>();
    root.add_to_group("target", "add", "Name a machine that the project's lock must fit")
        .example("khub target add h100 nvidia/h100,torch=2.13,cuda=13.0")
        .argument("NAME", &flags->name, "What the project calls it")
        .required()
        .argument("SPEC", &flags->spec, "The target, with its framework and toolkit")
        .required()
        .runs(flags, run_target_add);
}

struct TargetKindsOptions {
    std::optional<std::string> kind;
};

void print_options(Console& console, const TargetKind& kind) {
    std::vector<Strings> rows;
    for (const auto* list : {&kind.options, &common_options()}) {
        for (const TargetOption& option : *list) {
            rows.push_back({option.name, std::string(to_string(option.type)),
                            option.default_value.is_null() ? "" : to_json(option.default_value),
                            option.help});
        }
    }
    console.line();
    console.table({"Option", "Type", "Default", "Meaning"}, rows);
}

int run_target_kinds(const TargetKindsOptions& options, Services& services, Console& console) {
    const Backends& backends = services.backends();
    const auto shown =
        options.kind ? std::vector{&backends.require(require_kind(backends, *options.kind).name)}
                     : backends.all();
    for (const Error& problem : options.kind ? std::vector<Error>() : backends.problems()) {
        console.warning(problem.message());
    }

    Value kinds = Value::array();
    std::vector<Strings> rows;
    for (const Backend* backend : shown) {
        const TargetKind& kind = backend->kind();
        kinds.push_back(kind.to_json().set("plugin", backend->path().string()));
        rows.push_back({kind.name, std::to_string(kind.device_type), join(kind.default_keys, " "),
                        kind.summary});
    }
    Value common = Value::array();
    for (const TargetOption& option : common_options()) {
        common.push_back(option.to_json());
    }
    console.result(Value::object({{"kinds", kinds}, {"common_options", common}}));
    console.table({"Kind", "DLPack", "Keys", "For"}, rows);
    if (options.kind) {
        print_options(console, shown.front()->kind());
    }
    return 0;
}

void define_target_kinds(Command& root) {
    const auto options = std::make_shared<TargetKindsOptions>();
    root.add_to_group("target", "kinds", "List the kinds of target, or the options of one")
        .example("khub target kinds")
        .example("khub target kinds cuda")
        .argument("KIND", &options->kind, "Show this kind's options")
        .runs(options, run_target_kinds);
}

struct TargetListOptions {
    std::string word;
};

int run_target_list(const TargetListOptions& options, Services& services, Console& console) {
    const TargetParser parser = services.target_parser();
    Value listed = Value::array();
    std::vector<Strings> rows;
    const auto add = [&](const std::string& name, const Value& spec, const std::string& source) {
        if (!contains(to_lower(name), to_lower(options.word))) {
            return;
        }
        try {
            const Target target = parser.read(spec).front();
            listed.push_back(
                Value::object({{"name", name}, {"source", source}, {"target", target.to_json()}}));
            rows.push_back({name, target.kind(), target.string("arch").value_or(""),
                            target.host().string("machine").value_or(""), source});
        } catch (const Error& error) {
            console.warning(error.with_context(name).message());
        }
    };

    const Value named = services.settings().named_targets();
    for (const Value& target : named.members()) {
        add(target.key(), target.key(), "project");
    }
    const Catalog& catalog = services.catalog();
    for (const auto& [tag, config] : catalog.tags()) {
        add(tag, Value::object({{"tag", tag}}), catalog.source_of(Catalog::Section::targets, tag));
    }
    console.result(Value::object({{"tags", listed}}));
    console.table({"Name", "Kind", "Arch", "Machine", "From"}, rows);
    return 0;
}

void define_target_list(Command& root) {
    const auto options = std::make_shared<TargetListOptions>();
    root.add_to_group("target", "list", "List the project's targets and the catalog's tags")
        .example("khub target list")
        .example("khub target list amd/")
        .argument("WORD", &options->word, "Only names that contain this")
        .runs(options, run_target_list);
}

struct TargetMatchOptions {
    std::string predicate;
    std::optional<std::string> task;
};

Value read_json_argument(const std::string& text, std::string_view origin) {
    return text.starts_with('@') ? read_user_json(text.substr(1), max_target_bytes)
                                 : parse_json(text, origin);
}

/// The accelerators of each `--target` or of this machine, and its CPU where it has none.
std::vector<Target> devices_to_test(Services& services) {
    std::vector<std::vector<Target>> machines;
    for (const std::string& spec : services.settings().options().targets) {
        machines.push_back(read_machine(services, spec));
    }
    if (machines.empty()) {
        std::vector<Target>& probed = machines.emplace_back();
        for (const Probe& probe : services.backends().probe_all()) {
            if (probe.backend != host_kind) {
                probed.insert(probed.end(), probe.devices.begin(), probe.devices.end());
            }
        }
        probed.push_back(services.backends().probe_host());
    }
    std::vector<Target> devices;
    for (const std::vector<Target>& machine : machines) {
        const bool accelerated =
            std::ranges::any_of(machine, [](const Target& one) { return one.has_host(); });
        std::ranges::copy_if(
            machine, std::back_inserter(devices),
            [accelerated](const Target& one) { return one.has_host() == accelerated; });
    }
    return devices;
}

int run_target_match(const TargetMatchOptions& options, Services& services, Console& console) {
    const auto predicate = Predicate::parse(read_json_argument(options.predicate, "the predicate"));
    const auto task =
        options.task ? std::optional(Task::parse(read_json_argument(*options.task, "the task")))
                     : std::nullopt;
    Judgement overall;
    for (const Target& target : devices_to_test(services)) {
        const Judgement judgement = predicate.evaluate(target, task ? &*task : nullptr);
        overall.merge(judgement);
        console.line(fmt::format("{}: {}", target.to_string(), to_string(judgement.verdict())));
        for (const std::string& reason : judgement.texts()) {
            console.line("  " + reason);
        }
    }
    console.result(
        Value::object({{"verdict", to_string(overall.verdict())}, {"reasons", overall.texts()}}));
    return overall.verdict() == Verdict::yes ? 0 : exit_status(Errc::no_matching_build);
}

void define_target_match(Command& root) {
    const auto options = std::make_shared<TargetMatchOptions>();
    root.add_to_group("target", "match", "Test a predicate; exit 0 if it holds, else 3")
        .example(R"(khub target match '{"type":"Capability","value":">=9.0"}')")
        .example("khub target match @needs.json --target amd/mi300x")
        .argument("PREDICATE", &options->predicate, "JSON, or @FILE")
        .required()
        .option("--task", "JSON", &options->task, "The sizes of a call, for task predicates")
        .runs(options, run_target_match);
}

int run_target_probe(Services& services, Console& console) {
    std::vector<Target> targets;
    Value backends = Value::array();
    for (const Probe& probe : services.backends().probe_all(ProbeMode::fresh)) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
        backends.push_back(Value::object({{"name", probe.backend},
                                          {"status", to_string(probe.status)},
                                          {"reason", probe.reason},
                                          {"fix", probe.fix}}));
        const std::string finding = fmt::format("{}: {}", probe.backend, probe.reason);
        if (probe.status == ProbeStatus::absent) {
            console.detail(finding);
        } else if (probe.status == ProbeStatus::unusable || !probe.reason.empty()) {
            console.warning(probe.fix.empty() ? finding
                                              : fmt::format("{}\n  fix: {}", finding, probe.fix));
        }
    }
    console.result(machine_json(targets).set("backends", backends));
    for (const Target& target : targets) {
        print_target(console, target, false);
    }
    // Throws when even the CPU could not be probed.
    static_cast<void>(services.backends().probe_host());
    return 0;
}

void define_target_probe(Command& root) {
    root.add_to_group("target", "probe", "Describe this machine's devices and its CPU")
        .example("khub target probe")
        .example("khub target probe --json > node.json")
        .action = run_target_probe;
}

int run_target_remove(const std::string& name, Services& services, Console& console) {
    const EditResult result = remove_target(services, name);
    console.line("Removed the target " + name);
    console.result(Value::object({{"changes", report_pin_changes(console, result.changes)}}));
    return 0;
}

void define_target_remove(Command& root) {
    const auto name = std::make_shared<std::string>();
    root.add_to_group("target", "remove", "Take a target out of the project")
        .example("khub target remove h100")
        .argument("NAME", name.get(), "What the project calls it")
        .required()
        .runs(name, run_target_remove);
}

struct TargetShowOptions {
    std::optional<std::string> spec;
};

int run_target_show(const TargetShowOptions& options, Services& services, Console& console) {
    const Strings specs =
        options.spec ? Strings{*options.spec} : services.settings().options().targets;
    if (specs.size() != 1) {
        throw Error(Errc::usage, "name one target to show")
            .with_hint(
                "try `khub target show nvidia/h100`, or `khub target probe` for this machine");
    }
    const std::vector<Target> targets = read_machine(services, specs.front());
    console.result(targets.size() == 1 ? targets.front().to_json() : machine_json(targets));
    for (const Target& target : targets) {
        print_target(console, target, true);
    }
    return 0;
}

void define_target_show(Command& root) {
    const auto options = std::make_shared<TargetShowOptions>();
    root.add_to_group("target", "show", "Check a target, and show all that it means")
        .example("khub target show nvidia/h100,torch=2.13,cuda=13.0")
        .example("khub target show amd/mi300x --json")
        .argument("TARGET", &options->spec, "What --target takes")
        .runs(options, run_target_show);
}

}  // namespace

void define_target(Command& root) {
    define_target_add(root);
    define_target_kinds(root);
    define_target_list(root);
    define_target_match(root);
    define_target_probe(root);
    define_target_remove(root);
    define_target_show(root);
}

}  // namespace khub
