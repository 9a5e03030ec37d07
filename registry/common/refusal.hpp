#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace khub::registry {

using Headers = std::vector<std::pair<std::string, std::string>>;

/// A request that will not be served, with its status and a message that the client may see.
class Refusal : public std::exception {
public:
    /// `code` becomes `X-Error-Code`, from which the Python client picks its exception class.
    Refusal(int status, std::string message, std::string code = {})
        : status_(status), message_(std::move(message)) {
        if (!code.empty()) {
            headers_.emplace_back("X-Error-Code", std::move(code));
        }
    }

    [[nodiscard]] Refusal with_header(std::string name, std::string value) const {
        Refusal copy = *this;
        copy.headers_.emplace_back(std::move(name), std::move(value));
        return copy;
    }

    [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
    [[nodiscard]] int status() const { return status_; }
    [[nodiscard]] const std::string& message() const { return message_; }
    [[nodiscard]] const Headers& headers() const { return headers_; }

private:
    int status_;
    std::string message_;
    Headers headers_;
};

}  // namespace khub::registry
