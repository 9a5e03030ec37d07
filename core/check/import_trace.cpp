#include "check/import_trace.hpp"

#include <span>

#include "base/json.hpp"
#include "base/process.hpp"
#include "check/memo.hpp"

namespace khub {

std::span<const EmbeddedFile> import_tracer_files();

namespace {

constexpr std::chrono::minutes trace_time_limit{2};
constexpr std::string_view bytecode_memo_kind = "tracer-v1";

Strings path_texts(const std::vector<fs::path>& paths) {
    return {paths.begin(), paths.end()};
}

Value write_trace_request(const TraceRequest& request) {
    Value roots = Value::array();
    for (const TraceRequest::Root& root : request.roots) {
        roots.push_back(Value::object({{"name", root.name},
                                       {"file", root.file.native()},
                                       {"folders", path_texts(root.folders)}}));
    }
    Value value = Value::object({{"roots", roots},
                                 {"link_names", request.link_names},
                                 {"provided", request.provided},
                                 {"check_syntax", request.check_syntax},
                                 {"follow_later", request.follow_later}});
    if (request.site_folders) {
        value.set("path", path_texts(*request.site_folders));
    }
    return value;
}

ImportTrace read_trace(const Value& answer) {
    ImportTrace trace;
    const std::map<std::string, ImportTrace::Reached*> lists{{"module", &trace.modules},
                                                             {"load", &trace.loads},
                                                             {"named", &trace.named_libraries},
                                                             {"package", &trace.packages},
                                                             {"defines", &trace.definitions},
                                                             {"operations", &trace.operations},
                                                             {"uses", &trace.uses}};
    for (const Value& event : answer.at("events").items()) {
        const std::vector<Value>& parts = event.items();
        lists.at(parts.at(0).as_string())
            ->emplace(parts.at(1).as_string(), static_cast<Reach>(parts.at(2).as_integer()));
    }
    for (const Value& fault : answer.at("faults").items()) {
        trace.faults.push_back({fault.at("kind").as_string(), fault.at("subject").as_string(),
                                fault.at("detail").as_string(), fault.at("file").as_string(),
                                static_cast<int>(fault.at("line").as_integer()),
                                fault.at("is_certain").as_bool()});
    }
    const Strings consulted = answer.at("consulted").as_strings();
    trace.consulted.assign(consulted.begin(), consulted.end());
    return trace;
}

}  // namespace

ImportTracer::ImportTracer(const fs::path& interpreter) : interpreter_(interpreter) {
    const auto files = import_tracer_files();
    std::error_code ignored;
    const fs::path bytecode =
        memo_file(bytecode_memo_kind, fs::weakly_canonical(interpreter, ignored));
    ProcessOptions options{
        .arguments = {interpreter, "-ISB", "-Wignore", "-c", std::string(files.front().content),
                      bytecode},
        .time_limit = trace_time_limit,
        .input = [request = request_.get_future().share()] { return request.get(); }};
    for (const EmbeddedFile& file : files.subspan(1)) {
        options.arguments.push_back(fs::path(file.name).stem());
        options.arguments.emplace_back(file.content);
    }
    result_ = std::async(run_process, std::move(options));
}

ImportTracer::~ImportTracer() {
    if (result_.valid()) {
        request_.set_value("");
    }
}

ImportTrace ImportTracer::trace(const TraceRequest& request) {
    request_.set_value(to_json(write_trace_request(request), StrayBytes::escape));
    try {
        const ProcessResult result = result_.get();
        if (result.succeeded()) {
            return read_trace(parse_json(result.out, interpreter_.native()));
        }
        const Strings lines = split_lines(trim(result.err));
        return {.failure = fmt::format("`{}` {}{}", interpreter_.native(), result.ending(),
                                       lines.empty() ? "" : ": " + lines.back())};
    } catch (const Error& error) {
        return {.failure = error.message()};
    }
}

}  // namespace khub
