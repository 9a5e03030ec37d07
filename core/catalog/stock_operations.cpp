#include "catalog/stock_operations.hpp"

#include <algorithm>

namespace khub {

std::span<const StockEntry> stock_shapes() {
    static constexpr StockEntry shapes[] = {
        {"unary", "(Tensor input) -> Tensor"},
        {"unary_out", "(Tensor! out, Tensor input) -> ()"},
        {"binary", "(Tensor a, Tensor b) -> Tensor"},
        {"binary_out", "(Tensor! out, Tensor a, Tensor b) -> ()"},
        {"unary_scalar_out", "(Tensor! out, Tensor input, float parameter) -> ()"},
        {"rotary_out",
         "(Tensor x1, Tensor x2, Tensor cos, Tensor sin, Tensor! out1, Tensor! out2, bool conj) -> "
         "()"},
        {"norm_out", "(Tensor! out, Tensor input, Tensor weight, float epsilon) -> ()"},
    };
    return shapes;
}

// Each has its reference in packaging/python/khub/_selftest/references.py.
std::span<const StockEntry> builtin_operations() {
    static constexpr StockEntry builtins[] = {
        {"apply_rotary", "rotary_out"},
        {"fatrelu_and_mul", "unary_scalar_out"},
        {"gelu", "unary_out"},
        {"gelu_and_mul", "unary_out"},
        {"gelu_fast", "unary_out"},
        {"gelu_new", "unary_out"},
        {"gelu_quick", "unary_out"},
        {"gelu_tanh", "unary_out"},
        {"gelu_tanh_and_mul", "unary_out"},
        {"mul_and_silu", "unary_out"},
        {"relu", "unary_out"},
        {"rms_norm", "norm_out"},
        {"silu", "unary_out"},
        {"silu_and_mul", "unary_out"},
    };
    return builtins;
}

std::vector<Schema> signatures_of(const Operation& operation) {
    std::vector<Schema> signatures;
    for (const OperationForm& form : operation.forms) {
        const auto shapes = stock_shapes();
        const auto shape = std::ranges::find(shapes, form.shape, &StockEntry::name);
        signatures.push_back(
            Schema::parse(shape == shapes.end() ? form.format : "f" + std::string(shape->meaning)));
        signatures.back().name = operation.name;
    }
    return signatures;
}

}  // namespace khub
