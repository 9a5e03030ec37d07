#include "format/jinja.hpp"

#include <doctest/doctest.h>

namespace khub {
namespace {

std::string rendered(const std::string& text) {
    return render_jinja(text,
                        Value::object({{"name", "Gelu {{ x }}"},
                                       {"version", 2},
                                       {"items", Strings{"a", "b"}},
                                       {"nothing", Strings{}}}),
                        "CARD.md");
}

std::string repeated(const std::string& text, std::size_t count) {
    return join(Strings(count, text), "");
}

TEST_CASE("a template gives what Jinja gives") {
    const std::pair<const char*, const char*> cases[] = {
        {"{{ name }} v{{version}}{{ absent }}\n", "Gelu {{ x }} v2"},
        {"{{ items[0] }}{{ items[-1] }}{{ items[7] }}", "ab"},
        {"{% if version %}a\n{% endif %}\nb", "a\nb"},
        {"{% if nothing %}a{% elif not absent %}b{% else %}c{% endif %}", "b"},
        {"{% if absent %}{% if name %}a{% else %}b{% endif %}{% else %}c{% endif %}", "c"},
        {"{% if version == 2 and name != 'x' %}a{% endif %}", "a"},
        {"{% for name in items %}\n- {{ name }}\n{% endfor %}\n{{ name | upper }}",
         "- a\n- b\nGELU {{ X }}"},
        {"{% for x in nothing %}a{% else %}none{% endfor %}", "none"},
        {"a \n{%- if name -%}\n b{% endif %}{# not shown #}", "ab"},
        {"{{ items | join(', ') }} {{ items | length }} {{ absent | default('x') }}", "a, b 2 x"},
        {"{{ absent or 'y' }} {% raw %}{{ name }}{% if %}{% endraw %} {a}",
         "y {{ name }}{% if %} {a}"},
    };
    for (const auto& [text, expected] : cases) {
        CHECK(rendered(text) == expected);
    }
}

TEST_CASE("what a template may not do is refused, with its line") {
    CHECK_THROWS_WITH(rendered("\n{% include 'x' %}"), "CARD.md:2: `include` is not supported");
    CHECK_THROWS_WITH(rendered("{{ name | title }}"),
                      "CARD.md:1: the filter `title` is not supported");
    for (const std::string& text : Strings{
             "{{ name", "{{ }}", "{{ name.upper() }}", "{% if name %}", "{% endif %}",
             "{% if %}{% endif %}", "{% for x in items %}{% endif %}", "{% for x %}{% endfor %}",
             "{{ " + repeated("(", 100) + "1" + repeated(")", 100) + " }}",
             repeated("{% if name %}", 100) + repeated("{% endif %}", 100),
             repeated("{% for x in items %}", 30) + repeated("{% endfor %}", 30)}) {
        CAPTURE(text);
        CHECK_THROWS_AS(rendered(text), Error);
    }
}

}  // namespace
}  // namespace khub
