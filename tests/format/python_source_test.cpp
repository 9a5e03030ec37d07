#include "format/python_source.hpp"

#include <doctest/doctest.h>

namespace khub {
namespace {

TEST_CASE("a literal __all__ is read in every spelling") {
    for (const std::string_view source : {
             "__all__ = ['b', \"a\"]",
             "\xef\xbb\xbf__all__ = (\r\n    'a',  # 'c'\r\n    r'''b''',\r\n)\r\n",
             "__all__: list[str] = ['a'] + \\\n    ['b']\n",
             "# c\rx = 1\r__all__ = \\\r\n['a', 'b']\r",
             "import x; __all__ = ['a']\n__all__ += ['b']",
             "__all__ = []\n__all__.append('a')\n__all__.extend(('b',))",
             "__all__ = ['c']\n__all__ = 'a', 'b' ''",
             "'''\n__all__ = ['c']\n'''\n# __all__ = ['d']\n__all__ = ['a', 'b']\nx = 'it\\'s'",
             "__all__ = ['a', 'b']\ndef __dir__():\n    return sorted(__all__)\n",
             "__all__ = ['a', 'b']\nfor name in __all__:\n    print(other.__all__, name)\n",
         }) {
        CAPTURE(source);
        const PublicNames api = read_public_names(source);
        CHECK(api.names == Strings{"a", "b"});
        CHECK_FALSE(api.computed);
    }
}

TEST_CASE("an __all__ that only Python can work out is marked so") {
    for (const std::string_view source : {
             "__all__ = [name for name in dir()]",
             "__all__ = ['a', *layers.__all__]",
             "__all__ = ['a']\nif cuda:\n    __all__ += ['b']",
             "__all__ = ['a']\nif cuda: x = 1; __all__ += ['b']",
             "__all__ = ['a', 'b']\n__all__.remove('b')",
             "__all__ = [f'{prefix}_a']",
             "__all__ = ['a' + 'b']",
             "from ._impl import __all__",
         }) {
        CAPTURE(source);
        CHECK(read_public_names(source).computed);
    }
}

TEST_CASE("source without __all__, however broken, has no public names") {
    for (const std::string_view source : {"", "x = 1", "'", "'''a\\", "((((", ")))\\", "\\"}) {
        CHECK_FALSE(read_public_names(source).names);
    }
}

}  // namespace
}  // namespace khub
