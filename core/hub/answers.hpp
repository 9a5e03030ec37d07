#pragma once

#include "hub/hub.hpp"

namespace khub {

// These read a hub's JSON, and trust none of it. Anything amiss is `Errc::invalid_input`.

HubRefs read_hub_refs(const Value& answer);
/// Refuses an entry that does not lie below `folder`.
HubTree read_tree_page(const Value& answer, std::string_view folder);
HubRepoInfo read_repo_info(const Value& answer);
HubAccount read_hub_account(const Value& answer);

/// Throws `Errc::network` if a file was asked for and the head of a web page came, as from a proxy
/// that wants a login. A file, even of HTML, comes with an `ETag`.
void refuse_web_page(const HttpResponse& head);

}  // namespace khub
