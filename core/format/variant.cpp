#include "format/variant.hpp"

#include <algorithm>
#include <array>

namespace khub {
namespace {

struct FrameworkToken {
    Framework framework;
    std::string_view text;
};

// `torch-stable-abi` must come before `torch`, because the tokens are matched as prefixes.
constexpr std::array<FrameworkToken, 5> framework_tokens = {{
    {Framework::torch_stable_abi, "torch-stable-abi"},
    {Framework::torch, "torch"},
    {Framework::tvm_ffi, "tvm-ffi"},
    {Framework::mlx, "mlx"},
    {Framework::sdk, "sdk"},
}};

constexpr std::string_view digits = "0123456789";

/// The hyphen-separated words of a variant name, consumed from the front.
class Words {
public:
    explicit Words(Strings words) : words_(std::move(words)) {}

    [[nodiscard]] std::size_t remaining() const { return words_.size() - next_; }
    [[nodiscard]] std::string_view peek() const {
        return remaining() > 0 ? std::string_view(words_[next_]) : std::string_view();
    }
    std::string take() { return remaining() > 0 ? words_[next_++] : ""; }
    bool take(std::string_view word) {
        const bool found = peek() == word;
        next_ += found ? 1 : 0;
        return found;
    }
    /// Takes a word of the form `2.13`.
    std::optional<Version> take_version() {
        auto version = std::count(peek().begin(), peek().end(), '.') == 1
                           ? Version::try_parse(peek())
                           : std::nullopt;
        next_ += version ? 1 : 0;
        return version;
    }

private:
    Strings words_;
    std::size_t next_ = 0;
};

bool is_identifier(std::string_view word) {
    return !word.empty() && word.front() >= 'a' && word.front() <= 'z' &&
           word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
               std::string_view::npos;
}

/// Digits with no dot, of which the first `major_digits` are the major version.
std::optional<Version> parse_packed(std::string_view text, std::size_t major_digits) {
    if (text.size() < 2 || text.find_first_not_of(digits) != std::string_view::npos) {
        return std::nullopt;
    }
    return Version::try_parse(
        fmt::format("{}.{}", text.substr(0, major_digits), text.substr(major_digits)));
}

/// Reads `cu128`, `rocm71` or `cpu`. Unknown backends are split into name and version likewise.
bool read_short_backend(std::string_view word, VariantName& name) {
    const std::string_view token = word.substr(0, word.find_first_of(digits));
    const std::string_view number = word.substr(token.size());
    name.backend = token == "cu" ? "cuda" : token;
    if (!number.empty()) {
        // The minor version is one digit, except in ROCm 7.10 and later.
        const bool long_minor = token == "rocm" && number.size() == 3 && number.starts_with('7');
        name.toolkit = parse_packed(number, long_minor ? 1 : number.size() - 1);
    }
    return token != "cuda" && (number.empty() || name.toolkit);
}

bool has_sound_backend(const VariantName& name) {
    if (name.backend.empty()) {
        return name.framework == Framework::sdk;
    }
    if (contains(Strings{"cuda", "rocm", "xpu", "cann"}, name.backend)) {
        return name.toolkit.has_value();
    }
    return is_identifier(name.backend) &&
           !(name.toolkit && contains(Strings{"cpu", "metal", "neuron", "tpu"}, name.backend));
}

/// Reads `[BACKEND[-X.Y]-]cpython-X.Y-ABI`.
bool read_dotted_middle(Words& words, VariantName& name) {
    if (words.peek() != "cpython") {
        name.backend = words.take();
        name.toolkit = words.take_version();
    }
    if (!words.take("cpython")) {
        return false;
    }
    name.python = words.take_version();
    name.abi3t = words.take("abi3t");
    return name.python && (name.abi3t ? *name.python >= Version{3, 15} : words.take("abi3"));
}

bool read_compiled(std::string_view packed_version, Words& words, VariantName& name) {
    const bool dotted = packed_version.empty();
    if (name.framework != Framework::sdk) {
        name.framework_version = dotted ? words.take_version() : parse_packed(packed_version, 1);
    }
    if (name.framework == Framework::mlx ||
        (name.framework == Framework::sdk ? !dotted : !name.framework_version)) {
        return false;
    }
    if (name.framework == Framework::torch &&
        (words.peek() == "cxx11" || words.peek() == "cxx98")) {
        name.cxx11_abi = words.take() == "cxx11";
    }
    if (!(dotted ? read_dotted_middle(words, name) : read_short_backend(words.take(), name))) {
        return false;
    }
    name.machine = words.take();
    name.os = words.take();
    return words.remaining() == 0 && has_sound_backend(name) && is_identifier(name.machine) &&
           is_identifier(name.os);
}

bool read_uncompiled(Words& words, VariantName& name) {
    if (words.remaining() == 0) {
        return name.framework == Framework::sdk;
    }
    const std::string word = words.take();
    if (word != "universal" || name.framework == Framework::sdk) {
        name.backend = word == "npu" ? "cann" : word;
    }
    return is_identifier(word) && name.framework != Framework::torch_stable_abi &&
           name.framework != Framework::tvm_ffi;
}

}  // namespace

std::optional<VariantName> VariantName::parse(std::string_view text) {
    constexpr std::size_t longest = 200;
    const auto token = std::ranges::find_if(
        framework_tokens, [text](const FrameworkToken& one) { return text.starts_with(one.text); });
    if (token == framework_tokens.end() || text.size() > longest) {
        return std::nullopt;
    }
    VariantName name{.framework = token->framework};
    Words words(split(text.substr(token->text.size()), '-'));
    const std::string packed_version = words.take();
    const bool sound = packed_version.empty() && words.remaining() <= 1
                           ? read_uncompiled(words, name)
                           : read_compiled(packed_version, words, name);
    return sound ? std::optional(name) : std::nullopt;
}

std::string VariantName::to_string() const {
    std::string text(std::ranges::find_if(framework_tokens, [this](const FrameworkToken& one) {
                         return one.framework == framework;
                     })->text);
    const auto add_version = [&](const std::optional<Version>& version) {
        if (version) {
            text += python ? fmt::format("-{}.{}", version->major(), version->minor())
                           : fmt::format("{}{}", version->major(), version->minor());
        }
    };
    if (!is_compiled()) {
        if (backend.empty()) {
            return framework == Framework::sdk ? text : text + "-universal";
        }
        return fmt::format("{}-{}", text, backend);
    }
    add_version(framework_version);
    if (cxx11_abi) {
        text += *cxx11_abi ? "-cxx11" : "-cxx98";
    }
    if (!backend.empty()) {
        text += "-" + (backend == "cuda" && !python ? "cu" : backend);
    }
    add_version(toolkit);
    if (python) {
        text += "-cpython";
        add_version(python);
        text += abi3t ? "-abi3t" : "-abi3";
    }
    return fmt::format("{}-{}-{}", text, machine, os);
}

}  // namespace khub
