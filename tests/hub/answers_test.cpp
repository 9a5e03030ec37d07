#include "hub/answers.hpp"

#include "base/json.hpp"
#include "http/http.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

const std::string some_id(40, 'a');

std::int64_t wait_of(HttpHeaders headers) {
    // Noon on 1 March 2026.
    const auto now = std::chrono::system_clock::from_time_t(1'772'366'400);
    const auto wait = requested_wait({.status = 429, .headers = std::move(headers)}, now);
    return wait ? wait->count() : -1;
}

Value listing_of(const std::string& path, const std::string& id = some_id, std::int64_t size = 1) {
    return Value::array(
        {Value::object({{"type", "file"}, {"path", path}, {"oid", id}, {"size", size}})});
}

}  // namespace

TEST_CASE("a server's wish for a pause is read from either header") {
    CHECK(wait_of({}) == -1);
    CHECK(wait_of({{"retry-after", "7"}}) == 7);
    CHECK(wait_of({{"retry-after", "Sun, 01 Mar 2026 12:00:30 GMT"}}) == 30);
    CHECK(wait_of({{"retry-after", "Sun, 01 Mar 2026 11:00:00 GMT"}}) == 0);
    CHECK(wait_of({{"retry-after", "soon"}}) == -1);
    CHECK(wait_of({{"ratelimit", R"("api";r=0;t=42)"}}) == 42);
    CHECK(wait_of({{"ratelimit", R"("api";r=3;t=42)"}}) == -1);
    CHECK(wait_of({{"ratelimit", R"("api";r=9;t=99, "resolvers"; r=0; t=5)"}}) == 5);
    CHECK(wait_of({{"ratelimit", R"("api";r=0;t=4)"}, {"retry-after", "9"}}) == 9);
    CHECK(wait_of({{"retry-after", "9223372036854775807"}}) == 365 * 24 * 3600);
}

TEST_CASE("the backoff doubles up to a ceiling") {
    using namespace std::chrono_literals;
    for (const auto& [failures, most] : {std::pair(1, 200ms), {3, 800ms}, {90, 8000ms}}) {
        const auto pause = backoff_after(failures, 200ms);
        CHECK((pause >= most / 2 && pause <= most));
    }
}

TEST_CASE("the next page is found among other links") {
    const auto link_of = [](const char* value) {
        return next_page_link({.headers = {{"link", value}}}).value_or("none");
    };
    CHECK(link_of(R"(<https://a.example/?c=1,2>; rel="next")") == "https://a.example/?c=1,2");
    CHECK(link_of(R"(</1>; rel="prev", </3>; title="x"; rel=next, </9>; rel="last")") == "/3");
    CHECK(link_of(R"(</x>; rel="xet-auth")") == "none");
}

TEST_CASE("a listing is refused for a path or id that would be unsafe as a file name") {
    CHECK(read_tree_page(listing_of("build/a b.py"), "build").files.at(0).path == "build/a b.py");
    for (const Value& listing :
         {listing_of("build/../x"), listing_of("/build/x"), listing_of("build/a\nb"),
          listing_of("builder/x"), listing_of("build/x", "../" + some_id.substr(3)),
          listing_of("build/x", some_id, -1)}) {
        CHECK_THROWS_AS(read_tree_page(listing, "build"), Error);
    }
    CHECK_THROWS_AS(
        read_hub_refs(parse_json(R"({"branches":[{"name":"v1","targetCommit":"../x"}]})", "refs")),
        Error);
}

TEST_CASE("a refused read gets the exit status of its cause") {
    Reporter reporter;
    HttpClient client({.offline = true}, reporter);
    const auto status_of = [&](const char* token, int status, HttpHeaders headers = {},
                               const char* url = "https://a.example/api") {
        const HttpResponse answer{status, std::move(headers), "", url};
        return exit_status(Hub(client, "https://a.example", token).error_for(answer, "x").code());
    };
    CHECK(status_of("", 404) == 3);
    CHECK(status_of("", 401) == 3);
    CHECK(status_of("token", 401) == 4);
    CHECK(status_of("token", 401, {{"x-error-code", "RepoNotFound"}}) == 4);
    CHECK(status_of("", 401, {{"x-error-code", "GatedRepo"}}) == 4);
    CHECK(status_of("", 403) == 4);
    CHECK(status_of("", 503) == 4);
    CHECK(status_of("", 404, {}, "https://cdn.example/x") == 4);
}

TEST_CASE("names keep their meaning in a URL") {
    Reporter reporter;
    HttpClient client({.offline = true}, reporter);
    const Hub hub(client, "https://a.example/hub//");
    const RepoId repo = RepoId::parse("acme/gelu");
    CHECK(hub.file_url(repo, "refs/pr/1", "a/b c+#?.py") ==
          "https://a.example/hub/kernels/acme/gelu/resolve/refs%2Fpr%2F1/a/b%20c%2B%23%3F.py");
    CHECK(hub.with_type(HubRepoType::model).web_url(repo) == "https://a.example/hub/acme/gelu");
}

TEST_CASE("offline, a request fails when its result is asked for") {
    Reporter reporter;
    HttpClient client({.offline = true}, reporter);
    auto tree = Hub(client, "http://127.0.0.1:1").tree(RepoId::parse("a/b"), "v1", "build", true);
    CHECK(error_of([&] { tree.get(); }).code() == Errc::offline);
}

}  // namespace khub
