#pragma once

#include <khub/khub.h>

#include <string>
#include <utility>

#include "base/error.hpp"

namespace khub {

/// An error that says which status the C API returns for it.
class StatusError : public Error {
public:
    StatusError(khub_status status, const Error& error) : Error(error), status_(status) {}
    StatusError(khub_status status, std::string message)
        : Error(Errc::failure, std::move(message)), status_(status) {}

    [[nodiscard]] khub_status status() const { return status_; }

private:
    khub_status status_;
};

}  // namespace khub
