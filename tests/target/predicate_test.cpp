#include "target/predicate.hpp"

#include <rapidcheck.h>

#include "base/json.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

Target target_of(const char* kind, int device_type, const std::string& attributes) {
    Target target(TargetKind{.name = kind, .device_type = device_type, .default_keys = {kind}});
    const Value members = parse_json("{" + attributes + "}", "test");
    for (const Value& member : members.members()) {
        target.set(member.key(), member);
    }
    return target;
}

Target amd(const std::string& arch, std::optional<int> chip = {}) {
    return target_of("rocm", 10, R"("cu_count": 256)").set("arch", arch).set("pci_chip_id", chip);
}

Target h100() {
    return target_of("cuda", 2, R"("arch": "sm_90", "torch": "2.10.1", "sm_count": 132)")
        .set_host(target_of("cpu", 1,
                            R"("machine": "x86_64", "feature.avx2": true, "feature.sve": false)"));
}

Value clause(const char* type, const Value& value = {}) {
    Value object = Value::object({{"type", type}});
    return value.is_null() ? object : object.set("value", value);
}

Value attribute(const char* name, const char* operation, const Value& operand) {
    return clause("Attribute",
                  Value::object({{"name", name}, {"op", operation}, {"value", operand}}));
}

std::string verdict(const Value& predicate, const Target& target, const Task* task = nullptr) {
    return std::string(to_string(Predicate::parse(predicate).evaluate(target, task).verdict()));
}

std::string reasons(const Value& predicate, const Target& target, const Task* task = nullptr) {
    return join(Predicate::parse(predicate).evaluate(target, task).texts(), "\n");
}

TEST_CASE("an empty And holds and an empty Or does not") {
    CHECK(verdict(clause("And", Value::array()), h100()) == "yes");
    CHECK(verdict(clause("Or", Value::array()), h100()) == "no");
    CHECK(verdict(clause("Not", clause("And", Value::array())), h100()) == "no");
    CHECK(verdict(clause("TruePred"), h100()) == "yes");
    CHECK(verdict(clause("FalsePred"), h100()) == "no");
    CHECK(Predicate().test(h100()) == Verdict::yes);
}

TEST_CASE("AMDGPU is false on other hardware, whatever it holds") {
    CHECK(verdict(clause("AMDGPU", clause("TruePred")), h100()) == "no");
    CHECK(verdict(clause("AMDGPU", clause("Not", clause("Processor", "gfx942"))), h100()) == "no");
    CHECK(verdict(clause("Not", clause("AMDGPU", clause("TruePred"))), h100()) == "yes");
    CHECK(verdict(clause("AMDGPU", clause("TruePred")), amd("gfx942")) == "yes");
}

TEST_CASE("Processor and CUCount are equalities") {
    CHECK(verdict(clause("Processor", "gfx942"), amd("gfx942:sramecc+:xnack-")) == "yes");
    CHECK(verdict(clause("Processor", "gfx90a"), amd("gfx942")) == "no");
    CHECK(verdict(clause("CUCount", 256), amd("gfx950")) == "yes");
    CHECK(verdict(clause("CUCount", 128), amd("gfx950")) == "no");
}

TEST_CASE("TargetProcessor carries gfx900 alone to later processors that TensileLite knows") {
    CHECK(verdict(clause("TargetProcessor", "gfx942"), amd("gfx942")) == "yes");
    CHECK(verdict(clause("TargetProcessor", "gfx900"), amd("gfx90a")) == "yes");
    CHECK(verdict(clause("TargetProcessor", "gfx900"), amd("gfx1201")) == "yes");
    CHECK(verdict(clause("TargetProcessor", "gfx900"), amd("gfx803")) == "no");
    CHECK(verdict(clause("TargetProcessor", "gfx900"), amd("gfx1036")) == "no");
    CHECK(verdict(clause("TargetProcessor", "gfx90a"), amd("gfx942")) == "no");
}

TEST_CASE("PciChipId counts on gfx950 only, and falls back one way") {
    for (const int chip : {0x75a0, 0x75a2, 0x75b2, 0x75a3, 0x75b3, 0x75a8, 0x75b8}) {
        CHECK(verdict(clause("PciChipId", 30112), amd("gfx950", chip)) == "yes");
    }
    CHECK(verdict(clause("PciChipId", 30112), amd("gfx950", 0x75b0)) == "no");
    CHECK(verdict(clause("PciChipId", 30115), amd("gfx950", 0x75a0)) == "no");
    CHECK(verdict(clause("PciChipID", 30115), amd("gfx950", 0x75a3)) == "yes");
    CHECK(verdict(clause("PciChipId", 30112), amd("gfx950")) == "no");
    CHECK(reasons(clause("PciChipId", 0x74a1), amd("gfx942", 0x74a1)) ==
          "requires PciChipId(29857), but chip ids count on gfx950 only, and the target has "
          "arch=gfx942");
}

TEST_CASE("LaunchLimits allows 2^32 - 1 work items, and any number for stream-K") {
    Task task{.workgroup_size = {255, 257, 1}, .workgroup_count = {1, 1, 65537}};
    CHECK(verdict(clause("LaunchLimits"), h100(), &task) == "yes");
    task = {.workgroup_size = {256, 1, 1}, .workgroup_count = {4096, 4096, 1}};
    CHECK(verdict(clause("LaunchLimits"), h100(), &task) == "no");
    task = {.workgroup_size = {1ULL << 32, 1, 1}, .workgroup_count = {1ULL << 32, 1, 1}};
    CHECK(verdict(clause("LaunchLimits"), h100(), &task) == "no");
    task.stream_k = true;
    CHECK(verdict(clause("LaunchLimits"), h100(), &task) == "yes");
}

TEST_CASE("WorkspaceCheck bounds split workspace, and compares what is needed") {
    const auto check = [](const std::string& members) {
        const Task task = Task::parse(parse_json("{" + members + "}", "task"));
        return verdict(clause("WorkspaceCheck"), h100(), &task);
    };
    const std::string outputs = R"("output_elements": 16777216, "workspace_bytes_per_element": 4)";
    CHECK(check(outputs + R"(, "global_split_u": 2)") == "yes");
    CHECK(check(outputs + R"(, "global_split_u": 3)") == "no");
    CHECK(check(outputs + R"(, "auto_global_split_u": 3)") == "no");
    CHECK(check(outputs + R"(, "global_split_u": 1, "auto_global_split_u": 3)") == "yes");
    CHECK(check(R"("output_elements": 1000000000, "workspace_bytes_per_element": 4,
                   "global_split_u": 1)") == "yes");
    CHECK(check(R"("workspace_needed": 8, "workspace_supplied": 8)") == "yes");
    CHECK(check(R"("workspace_needed": 9, "workspace_supplied": 8)") == "no");
    CHECK(check(R"("grouped": true, "grouped_workspace_needed": 9, "workspace_supplied": 8)") ==
          "no");
    CHECK(check(R"("grouped": true, "workspace_needed": 9)") == "yes");
    check_mentions(error_of([&] { check(R"("workspace_neded": 1)"); }), "workspace_needed");
    check_mentions(error_of([&] { check(R"("workgroup_size": [1, 2, 3, 4])"); }), "1 to 3");
}

TEST_CASE("task clauses are unproven without a task, and no obstacle to choosing a build") {
    const Value guarded =
        clause("And", Value::array({clause("Kind", "cuda"), clause("LaunchLimits"),
                                    clause("Not", clause("WorkspaceCheck"))}));
    CHECK(verdict(guarded, h100()) == "unproven");
    CHECK(Predicate::parse(guarded).has_task_clauses());
    CHECK(Predicate::parse(guarded).evaluate_hardware(h100()).verdict() == Verdict::yes);
    CHECK(Predicate::parse(guarded).evaluate_hardware(amd("gfx942")).verdict() == Verdict::no);
}

TEST_CASE("Capability compares pairs of numbers") {
    const Target b200 = target_of("cuda", 2, R"("arch": "sm_100")");
    CHECK(verdict(clause("Capability", ">=9.0"), b200) == "yes");
    CHECK(verdict(clause("Capability", ">= 8.0, <10"), b200) == "no");
    CHECK(verdict(clause("Capability", ">=8.0,<10"), h100()) == "yes");
    CHECK(verdict(clause("Capability", "9.0"), b200) == "no");
    CHECK(verdict(clause("Capability", "12"), target_of("cuda", 2, R"("arch": "sm_121")")) ==
          "yes");
    CHECK(verdict(clause("Capability", ">=9.0"), amd("gfx942")) == "no");
    CHECK(verdict(clause("Capability", ">=9.0"), target_of("cuda", 2, "")) == "unproven");
}

TEST_CASE("Feature and Attribute look at the device, then at its host") {
    CHECK(verdict(clause("Feature", "avx2"), h100()) == "yes");
    CHECK(verdict(clause("Feature", "sve"), h100()) == "no");
    CHECK(verdict(clause("Feature", "amx_tile"), h100()) == "unproven");
    CHECK(verdict(attribute("sm_count", ">=", 100), h100()) == "yes");
    CHECK(verdict(attribute("sm_count", "<", 132), h100()) == "no");
    CHECK(verdict(attribute("torch", ">", "2.9"), h100()) == "yes");
    CHECK(verdict(attribute("torch", "<=", "2.10"), h100()) == "yes");
    CHECK(verdict(attribute("torch", "==", "2.1"), h100()) == "no");
    CHECK(verdict(attribute("machine", "!=", "aarch64"), h100()) == "yes");
    CHECK(verdict(attribute("host.arch", "==", "sm_90"), h100()) == "unproven");
    CHECK(verdict(attribute("arch", ">=", 90), h100()) == "no");
    CHECK(verdict(attribute("keys", "has", "cuda"), h100()) == "yes");
    CHECK(verdict(attribute("libs", "has", "cublas"), h100().set("libs", Strings{"cudnn"})) ==
          "no");
}

TEST_CASE("an unknown stays unknown unless another clause decides") {
    const Value unknown = clause("Feature", "amx_tile");
    CHECK(verdict(clause("Not", unknown), h100()) == "unproven");
    CHECK(verdict(clause("Or", Value::array({unknown, clause("TruePred")})), h100()) == "yes");
    CHECK(verdict(clause("Or", Value::array({unknown, clause("FalsePred")})), h100()) ==
          "unproven");
    CHECK(verdict(clause("And", Value::array({unknown, clause("FalsePred")})), h100()) == "no");
}

TEST_CASE("a failure is explained by the clauses that failed, and by no others") {
    const Value mi350x = clause(
        "AMDGPU", clause("And", Value::array({clause("Processor", "gfx950"), clause("CUCount", 128),
                                              clause("Feature", "unsaid")})));
    CHECK(reasons(mi350x, amd("gfx950")) ==
          "requires CUCount(128), but the target has cu_count=256");
    CHECK(reasons(
              clause("Or", Value::array({clause("Capability", ">=10.0"), clause("Kind", "rocm")})),
              h100()) ==
          "requires Capability(>= 10.0), but the target's capability is 9.0; or "
          "Kind(rocm), but the target's kind is cuda");
    CHECK(reasons(clause("Not", clause("Or", Value::array({clause("Feature", "sve"),
                                                           clause("Feature", "avx2")}))),
                  h100()) == "requires Not(Feature(avx2)), but the target has feature.avx2=true");
}

TEST_CASE("a malformed predicate is refused with its cause") {
    for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
             {R"([])", "must be an object"},
             {R"({})", "`type` is missing"},
             {R"({"type": "CUcount", "value": 1})", "did you mean `CUCount`"},
             {R"({"type": "CUCount"})", "needs a `value`"},
             {R"({"type": "CUCount", "value": "304"})", "expected an integer"},
             {R"({"type": "CUCount", "value": 1, "index": 0})", "unknown key `index`"},
             {R"({"type": "TruePred", "value": 1})", "takes no `value`"},
             {R"({"type": "Not", "value": [{"type": "TruePred"}]})", "takes one predicate"},
             {R"({"type": "And", "value": {"type": "TruePred"}})", "takes a list"},
             {R"({"type": "Processor", "value": "gfx1031"})", "no processor `gfx1031`"},
             {R"({"type": "AMDGPU", "value": {"type": "LaunchLimits"}})", "inside `AMDGPU`"},
             {R"({"type": "Capability", "value": 9.0})", "takes a string"},
             {R"({"type": "Capability", "value": "=>9"})", "takes a string"},
             {R"({"type": "Feature", "value": ""})", "cannot be empty"},
             {R"({"type": "Attribute", "value": {"name": "a", "op": "<", "value": "b"}})",
              "whole numbers and versions"},
             {R"({"type": "Attribute", "value": {"name": "a", "op": "~", "value": 1}})", "`op`"},
         }) {
        const Error error =
            error_of([&text = text] { Predicate::parse(parse_json(text, "test")); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, cause);
    }
}

TEST_CASE("a predicate is bounded in depth and in size") {
    Value deep = clause("TruePred");
    for (std::size_t level = 1; level < max_predicate_depth; ++level) {
        deep = clause("Not", deep);
    }
    CHECK(verdict(deep, h100()) == "no");
    check_mentions(error_of([&] { Predicate::parse(clause("Not", deep)); }), "24 levels");
    const Value wide = Value::array(std::vector(max_predicate_clauses, clause("TruePred")));
    check_mentions(error_of([&] { Predicate::parse(clause("And", wide)); }), "4096 clauses");
}

/// A random predicate, and its truth on `h100()` as 0, 1 (unknown) or 2.
std::pair<Value, int> random_predicate(int depth) {
    const int choice = *rc::gen::resize(100, rc::gen::inRange(0, depth > 0 ? 7 : 3));
    if (choice < 3) {
        return {clause("Feature", std::array{"sve", "unsaid", "avx2"}.at(choice)), choice};
    }
    if (choice == 3) {
        const auto [inner, truth] = random_predicate(depth - 1);
        return {clause("Not", inner), 2 - truth};
    }
    const bool all = choice == 4;
    Value items = Value::array();
    int truth = all ? 2 : 0;
    for (int count = *rc::gen::resize(100, rc::gen::inRange(0, 4)); count > 0; --count) {
        const auto [item, item_truth] = random_predicate(depth - 1);
        items.push_back(item);
        truth = all ? std::min(truth, item_truth) : std::max(truth, item_truth);
    }
    return {clause(all ? "And" : "Or", items), truth};
}

TEST_CASE("random predicates are written as read, and follow three-valued logic") {
    CHECK(rc::check([] {
        const auto [json, truth] = random_predicate(4);
        const Predicate predicate = Predicate::parse(json);
        const Verdict expected = std::array{Verdict::no, Verdict::unproven, Verdict::yes}.at(truth);
        RC_ASSERT(to_json(predicate.to_json()) == to_json(json));
        RC_ASSERT(predicate.test(h100()) == expected);
        RC_ASSERT(predicate.evaluate(h100()).verdict() == expected);
    }));
}

}  // namespace
}  // namespace khub
