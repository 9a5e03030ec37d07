#include <doctest/doctest.h>
#include <fmt/format.h>

#include "api/commit_reader.hpp"
#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "common/refusal.hpp"
#include "http/message.hpp"
#include "pages/markdown.hpp"
#include "support/errors.hpp"

namespace khub::registry {
namespace {

constexpr std::uint64_t no_limit = std::uint64_t{1} << 30;
const std::string header = R"({"key":"header","value":{"summary":"Add"}})"
                           "\n";

std::string file_line(std::string_view members) {
    return fmt::format(R"({{"key":"file","value":{{{}}}}})", members);
}

std::string repeated(std::string_view text, std::size_t times) {
    std::string all;
    for (std::size_t count = 0; count < times; ++count) {
        all += text;
    }
    return all;
}

/// The content of a commit's only file, when the commit arrives in pieces of `step` bytes.
std::string content_of(std::string_view text, std::size_t step) {
    const TempDir folder;
    CommitReader reader(folder.path(), no_limit);
    for (std::size_t start = 0; start < text.size(); start += step) {
        reader.feed(text.substr(start, step));
    }
    const auto body = reader.finish();
    CHECK(list_folder(folder.path()).size() == 1);
    return read_file(body.operations.at(0).content->path());
}

TEST_CASE("a range is cut to the file, and one that cannot be read asks for all of it") {
    const RangeAnswer whole{200, {0, 100}};
    const RangeAnswer nothing{416, {}};
    const std::vector<std::pair<std::string, RangeAnswer>> cases{
        {"bytes=0-0", {206, {0, 1}}},
        {"bytes=99-", {206, {99, 1}}},
        {"BYTES=10-99999999999999999999999", {206, {10, 90}}},
        {"bytes=-30", {206, {70, 30}}},
        {"bytes=-300", {206, {0, 100}}},
        {"bytes=100-", nothing},
        {"bytes=99999999999999999999999-", nothing},
        {"bytes=-0", nothing},
        {"", whole},
        {"bytes=", whole},
        {"bytes=-", whole},
        {"bytes=5-4", whole},
        {"bytes=--5", whole},
        {"bytes=0-1,5-6", whole},
        {"lines=0-1", whole}};
    for (const auto& [text, expected] : cases) {
        CHECK_MESSAGE(read_range(text, 100) == expected, std::string(text));
    }
    CHECK(read_range("bytes=0-", 0) == nothing);
    CHECK(read_range("bytes=-1", 0) == nothing);
}

TEST_CASE("a file's content is the same however the commit is cut into pieces") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"("content" : "P\/8=", "path":"a", "encoding":"base64")", "?\xff"},
        {R"("path":"content","content":"\"q\\\"\n\ud83d\ude00\\")", "\"q\\\"\n😀\\"},
        {R"("path":"a","other":{"content":"no"},"content":"")", ""},
        {R"("note":"\"content\":\"no\"","content":"yes","path":"a")", "yes"}};
    for (const auto& [members, expected] : cases) {
        for (const std::size_t step : {1, 2, 7, 1000}) {
            CHECK(content_of(header + file_line(members), step) == expected);
        }
    }
}

TEST_CASE("content that goes through the disk keeps the characters at its seams") {
    // With shifts of 0 to 18 bytes, a seam falls at every place in this 19-byte pattern.
    for (std::size_t shift = 0; shift < 19; ++shift) {
        const auto padding = std::string((std::size_t{256} << 10) - 40 + shift, 'x');
        const auto text = padding + repeated(R"(\ud83d\ude00é\\€)", 5);
        const auto line = file_line(R"("path":"a","content":")" + text + '"');
        CHECK(content_of(header + line, 50'001) == padding + repeated("😀é\\€", 5));
    }
    const auto bytes = repeated("0123456", 100'000);
    const auto line =
        file_line(R"("path":"a","content":")" + to_base64(bytes) + R"(","encoding":"base64")");
    CHECK(content_of(header + line, 65'537) == bytes);
}

TEST_CASE("a malformed commit is refused with its cause, and leaves no file") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"\n", "empty"},
        {header + header, "one `header`"},
        {file_line(R"("path":"a","content":"")"), "one `header`"},
        {R"({"key":"header","value":{"summary":" "}})", "summary"},
        {R"({"key":"header","value":{"summary":"a","parentCommit":"xyz12"}})", "parentCommit"},
        {header + R"({"key":"rename","value":{"path":"a"}})", "`rename`"},
        {header + R"({"key":"lfsFile","value":{"path":"a","oid":"12"}})", "SHA-256"},
        {header + R"({"key":"file","value":{"path":"a","content":"cut)", "line 2"},
        {header + file_line(R"("path":"a")"), "content"},
        {header + file_line(R"("path":"a","content":7)"), "content"},
        {header + file_line(R"("path":"a","content":"x","content":"y")"), "twice"},
        {header + file_line(R"("path":"a","content":"x","encoding":"hex")"), "base64"},
        {header + file_line(R"("path":"a","content":"QQ==QQ==","encoding":"base64")"), "base64"},
        {header + file_line(R"("path":"a","content":"\q")"), "content"},
        {header + file_line(R"("path":"/etc/a","content":"")"), "safe path"},
        {header + file_line(R"("path":"a/.GIT/config","content":"")"), "safe path"},
        {header + file_line(R"("content":"","path":")" + repeated("a/", 32) + "a\""), "32 parts"}};
    const TempDir folder;
    for (const auto& item : cases) {
        const auto error = error_of([&] { read_commit(item.first, folder.path(), no_limit); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, item.second);
    }
    CHECK_THROWS_AS(
        read_commit(std::string(max_commit_line_bytes + 1, ' '), folder.path(), no_limit), Refusal);
    CHECK(list_folder(folder.path()).empty());
}

TEST_CASE("a card's HTML stays text, and its links lead only to safe places") {
    const auto link = [](const std::string& url) {
        return R"(<p><a href=")" + url + R"(" rel="nofollow ugc">a</a></p>)";
    };
    const std::vector<std::pair<std::string, std::string>> cases{
        {"# *T*", "<h3><em>T</em></h3>"},
        {"<b onclick=\"x\">&amp;", "<p>&#60;b onclick=&#34;x&#34;&#62;&amp;</p>"},
        {"```\"><b>\n<i>\n```", "<pre>&#60;i&#62;\n</pre>"},
        {"[a](https://h.invalid/?x=1&y=\"2\")", link("https://h.invalid/?x=1&#38;y=%222%22")},
        {"![a](./media/a%20b.png 'title')", link("/files/media/a%20b.png")},
        {"[![a](http://h.invalid/i)](http://h.invalid/)", link("http://h.invalid/")},
        {"[a](JavaScript:x)", "<p>a</p>"},
        {"[a](javascript&colon;x)", link("/files/javascript%26colon%3Bx")},
        {"[a](data:text/html,x)", "<p>a</p>"},
        {"[a](//h.invalid)", "<p>a</p>"},
        {"[a](%2e%2e/up)", "<p>a</p>"},
        {"[a]()", "<p>a</p>"}};
    for (const auto& [markdown, html] : cases) {
        CHECK(render_markdown(markdown, "/files/") == html);
    }
}

TEST_CASE("a small card cannot make a huge or a deep page") {
    const auto table =
        repeated("|a", 100) + "\n" + repeated("|---", 100) + "\n" + repeated("|x\n", 5000);
    for (const auto& markdown : {table, repeated(">", 5000) + "x"}) {
        const auto html = render_markdown(markdown, "/");
        CHECK(html.size() < max_rendered_bytes + 1000);
        CHECK(html.ends_with("too large to show.</em></p>"));
    }
}

}  // namespace
}  // namespace khub::registry
