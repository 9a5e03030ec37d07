#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {

void define_cache_dir(Command& root) {
    root.add_to_group("cache", "dir", "Print the cache's folder").example("khub cache dir").action =
        [](Services& services, Console& console) {
            const std::string folder = services.settings().cache_roots().front();
            console.result(
                Value::object({{"path", folder}, {"source", services.settings().cache().source}}));
            console.line(folder);
            return 0;
        };
}

}  // namespace khub
