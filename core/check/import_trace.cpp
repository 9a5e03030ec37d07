#include "check/import_trace.hpp"

#include <span>

#include "base/json.hpp"
#include "base/process.hpp"

namespace khub {

std::span<const EmbeddedFile> import_tracer_files();

namespace {

constexpr std::chrono::minutes trace_time_limit{2};

/// The Python script that starts the tracer. Its arguments are the name and the source of each of
/// the tracer's modules. It reads the request from stdin, which is empty if none came.
constexpr const char* tracer_start = R"(import sys
for name, source in zip(sys.argv[1::2], sys.argv[2::2]):
    package = sys.modules.setdefault("imports", type(sys)("imports"))
    module = sys.modules["imports." + name] = type(sys)("imports." + name)
    module.__package__ = "imports"
    setattr(package, name, module)
    exec(source, vars(module))
request = sys.stdin.buffer.read()
if request:
    module.main(request.decode()))";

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
    ProcessOptions options{
        .arguments = {interpreter, "-ISB", "-Wignore", "-c", tracer_start},
        .time_limit = trace_time_limit,
        .input = [request = request_.get_future().share()] { return request.get(); }};
    for (const EmbeddedFile& file : import_tracer_files()) {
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
