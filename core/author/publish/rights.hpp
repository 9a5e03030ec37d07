#pragma once

#include "hub/hub_writer.hpp"

namespace khub {

/// Throws `Errc::unauthorized` unless the hub accepts the token, and it is one that can write.
void require_write_token(const Hub& hub);

/// Adds the ways on to an `Errc::unauthorized`, and returns any other error as it is.
Error with_ways_to_write(const Error& error, const Hub& hub, const RepoId& repo,
                         bool is_pull_request);

/// Creates the repository, or says what to do if the token may not.
void create_kernel_repo(const HubWriter& writer, bool is_private);

}  // namespace khub
