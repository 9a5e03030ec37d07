// md4c's own HTML renderer can neither filter URLs nor be stopped, so this file has its own.

#include "pages/markdown.hpp"

#include <fmt/format.h>
#include <md4c.h>

#include <algorithm>
#include <map>

#include "base/encoding.hpp"
#include "base/files.hpp"

namespace khub::registry {
namespace {

// The page's own headings take the first two levels.
constexpr unsigned heading_shift = 2;
constexpr std::size_t max_nesting = 64;

std::string escaped(std::string_view text) {
    std::string html;
    for (const char c : text) {
        if (c == '&' || c == '<' || c == '>' || c == '"') {
            html += fmt::format("&#{};", static_cast<int>(c));
        } else {
            html += c;
        }
    }
    return html;
}

/// Returns "" for a destination that is not allowed.
std::string safe_url(const MD_ATTRIBUTE& attribute, std::string_view files_url) {
    const auto url = replace_all({attribute.text, attribute.size}, "&amp;", "&");
    const auto lower = to_lower(url);
    if (lower.starts_with("https://") || lower.starts_with("http://") ||
        lower.starts_with("mailto:")) {
        return percent_encode(url, ":/?#[]@!$&()*+,;=%");
    }
    auto path = percent_decode(url.substr(0, url.find_first_of("?#"))).value_or("");
    path.erase(0, path.starts_with("./") ? 2 : 0);
    return is_safe_relative_path(path) && !contains(path, ":")
               ? std::string(files_url) + percent_encode(path, "/")
               : "";
}

class Renderer {
public:
    explicit Renderer(std::string_view files_url) : files_url_(files_url) {}

    int enter_block(MD_BLOCKTYPE type, void* detail) {
        if (type == MD_BLOCK_H) {
            const auto level = static_cast<MD_BLOCK_H_DETAIL*>(detail)->level + heading_shift;
            return open(fmt::format("h{}", std::min(level, 6U)));
        }
        if (type == MD_BLOCK_OL) {
            return open("ol", fmt::format(" start=\"{}\"",
                                          static_cast<MD_BLOCK_OL_DETAIL*>(detail)->start));
        }
        if (type == MD_BLOCK_HR) {
            html_ += "<hr>";
        }
        const std::map<MD_BLOCKTYPE, const char*> tags{{MD_BLOCK_QUOTE, "blockquote"},
                                                       {MD_BLOCK_UL, "ul"},
                                                       {MD_BLOCK_LI, "li"},
                                                       {MD_BLOCK_CODE, "pre"},
                                                       {MD_BLOCK_P, "p"},
                                                       {MD_BLOCK_TABLE, "table"},
                                                       {MD_BLOCK_TR, "tr"},
                                                       {MD_BLOCK_TH, "th"},
                                                       {MD_BLOCK_TD, "td"}};
        return open(tags.contains(type) ? tags.at(type) : "");
    }

    int enter_span(MD_SPANTYPE type, void* detail) {
        if (type == MD_SPAN_A || type == MD_SPAN_IMG) {
            const auto url =
                safe_url(type == MD_SPAN_A ? static_cast<MD_SPAN_A_DETAIL*>(detail)->href
                                           : static_cast<MD_SPAN_IMG_DETAIL*>(detail)->src,
                         files_url_);
            return url.empty() || contains(open_tags_, "a")
                       ? open("")
                       : open("a", fmt::format(R"( href="{}" rel="nofollow ugc")", escaped(url)));
        }
        const std::map<MD_SPANTYPE, const char*> tags{{MD_SPAN_EM, "em"},
                                                      {MD_SPAN_STRONG, "strong"},
                                                      {MD_SPAN_CODE, "code"},
                                                      {MD_SPAN_DEL, "del"}};
        return open(tags.contains(type) ? tags.at(type) : "");
    }

    int leave() {
        if (!open_tags_.empty()) {
            html_ += open_tags_.back().empty() ? "" : "</" + open_tags_.back() + '>';
            open_tags_.pop_back();
        }
        return status();
    }

    int add_text(MD_TEXTTYPE type, std::string_view text) {
        if (type == MD_TEXT_ENTITY) {
            html_ += text;  // md4c passes only well-formed entities, which are never markup.
        } else if (type == MD_TEXT_BR) {
            html_ += "<br>";
        } else if (type != MD_TEXT_NULLCHAR) {
            html_ += escaped(text);
        }
        return status();
    }

    std::string finish() {
        while (!open_tags_.empty()) {
            leave();
        }
        return html_ + (stopped_ ? "<p><em>The rest is too large to show.</em></p>" : "");
    }

private:
    int open(const std::string& tag, std::string_view attributes = {}) {
        html_ += tag.empty() ? "" : fmt::format("<{}{}>", tag, attributes);
        open_tags_.push_back(tag);
        return status();
    }

    /// Short Markdown can expand to a huge page through tables and reference definitions. The
    /// status is negative because only that stops md4c in every callback.
    int status() {
        stopped_ = stopped_ || html_.size() > max_rendered_bytes || open_tags_.size() > max_nesting;
        return stopped_ ? -1 : 0;
    }

    std::string_view files_url_;
    std::string html_;
    Strings open_tags_;
    bool stopped_ = false;
};

Renderer& renderer(void* self) {
    return *static_cast<Renderer*>(self);
}

}  // namespace

std::string render_markdown(std::string_view markdown, std::string_view files_url) {
    MD_PARSER parser{};
    parser.flags =
        MD_FLAG_NOHTML | MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH | MD_FLAG_PERMISSIVEURLAUTOLINKS;
    parser.enter_block = [](MD_BLOCKTYPE type, void* detail, void* self) {
        return renderer(self).enter_block(type, detail);
    };
    parser.enter_span = [](MD_SPANTYPE type, void* detail, void* self) {
        return renderer(self).enter_span(type, detail);
    };
    parser.leave_block = [](MD_BLOCKTYPE, void*, void* self) { return renderer(self).leave(); };
    parser.leave_span = [](MD_SPANTYPE, void*, void* self) { return renderer(self).leave(); };
    parser.text = [](MD_TEXTTYPE type, const MD_CHAR* text, MD_SIZE size, void* self) {
        return renderer(self).add_text(type, {text, size});
    };
    Renderer page(files_url);
    md_parse(markdown.data(), static_cast<MD_SIZE>(markdown.size()), &parser, &page);
    return page.finish();
}

}  // namespace khub::registry
