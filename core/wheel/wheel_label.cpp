#include "wheel/wheel_label.hpp"

#include <algorithm>

namespace khub {
namespace {

/// In the place of Torch's version, a major this high is the year of an NVIDIA container.
constexpr int first_container_year = 20;

/// Consumes fields from the front of a local version. Matching is greedy and never backtracks.
class LabelReader {
public:
    LabelReader(std::string_view local, const BackendWords& backends)
        : rest_(local), backends_(backends) {}

    std::optional<WheelLabel> match(std::string_view pattern) {
        while (!pattern.empty() && pattern != "*") {
            const bool is_field = pattern.starts_with('{') && contains(pattern, "}");
            const std::string_view step = pattern.substr(0, is_field ? pattern.find('}') + 1 : 1);
            if (!(is_field ? take_field(step) : take(step == "-" || step == "_" ? "." : step))) {
                return std::nullopt;
            }
            pattern.remove_prefix(step.size());
        }
        return rest_.empty() || pattern == "*" ? std::optional(label_) : std::nullopt;
    }

private:
    bool take(std::string_view word) {
        const bool is_there = rest_.starts_with(word);
        rest_.remove_prefix(is_there ? word.size() : 0);
        return is_there;
    }

    /// `12.8` or `128`, split at its dots.
    Strings take_numbers() {
        constexpr std::size_t most_digits = 4;
        std::string_view text = rest_.substr(0, rest_.find_first_not_of("0123456789."));
        text = text.substr(0, text.find_last_not_of('.') + 1);
        Strings numbers = split(text.substr(text.starts_with('.') ? 1 : 0), '.');
        if (std::ranges::any_of(numbers, [](const std::string& digits) {
                return digits.empty() || digits.size() > most_digits;
            })) {
            return {};
        }
        rest_.remove_prefix(text.size());
        return numbers;
    }

    bool take_field(std::string_view field) {
        if (field == "{backend}") {
            return take_backend();
        }
        if (field == "{cxx11_abi}") {
            label_.cxx11_abi = take("true") || take("1");
            return *label_.cxx11_abi || take("false") || take("0");
        }
        Strings numbers = take_numbers();
        if (field != "{torch}") {
            // `213` is 2.13, and with a patch `2130` is 2.13.0.
            const std::size_t patch = field == "{torch_xyz}" ? 1 : 0;
            if (numbers.size() != 1 || numbers[0].size() < 2 + patch) {
                return false;
            }
            const std::string digits = numbers[0];
            numbers = {digits.substr(0, 1), digits.substr(1, digits.size() - 1 - patch)};
            numbers.resize(2 + patch, digits.substr(digits.size() - 1));
        }
        if (numbers.size() < 2) {
            return false;
        }
        const Version version{std::stoi(numbers[0]), std::stoi(numbers[1])};
        (version.major() >= first_container_year ? label_.container : label_.torch) = version;
        if (numbers.size() > 2) {
            label_.torch_patch = std::stoi(numbers[2]);
        }
        return true;
    }

    bool take_backend() {
        // Backwards, so that `cuda` is tried before `cu`.
        const auto found = std::find_if(backends_.rbegin(), backends_.rend(),
                                        [this](const auto& word) { return take(word.first); });
        if (found == backends_.rend()) {
            return false;
        }
        label_.backend = found->second;
        Strings numbers = take_numbers();
        if (numbers.size() == 1) {
            // `12` is 12, `128` is 12.8, `92` is 9.2, and `720` is 7.2.0.
            const std::string digits = numbers[0];
            numbers[0] = digits.substr(0, digits[0] <= '2' ? 2 : 1);
            if (digits.size() > numbers[0].size()) {
                numbers.push_back(digits.substr(numbers[0].size(), 1));
            }
        }
        if (!numbers.empty()) {
            label_.toolkit_major = std::stoi(numbers[0]);
        }
        if (numbers.size() > 1) {
            label_.toolkit_minor = std::stoi(numbers[1]);
        }
        return true;
    }

    std::string_view rest_;
    const BackendWords& backends_;
    WheelLabel label_;
};

}  // namespace

WheelLabel WheelLabel::decode(std::string_view local, const Strings& spellings,
                              const BackendWords& backends) {
    for (const std::string& spelling : spellings) {
        if (auto label = LabelReader(local, backends).match(to_lower(spelling))) {
            return std::move(*label);
        }
    }
    return {};
}

}  // namespace khub
