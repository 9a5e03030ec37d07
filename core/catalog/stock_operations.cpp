#include "catalog/stock_operations.hpp"

namespace khub {

std::span<const StockEntry> stock_shapes() {
    static constexpr StockEntry shapes[] = {
        {"unary", "(Tensor input) -> Tensor"},
        {"unary_out", "(Tensor! out, Tensor input) -> ()"},
        {"binary", "(Tensor a, Tensor b) -> Tensor"},
        {"binary_out", "(Tensor! out, Tensor a, Tensor b) -> ()"},
        {"norm_out", "(Tensor! out, Tensor input, Tensor weight, float epsilon) -> ()"},
    };
    return shapes;
}

std::span<const StockEntry> builtin_operations() {
    static constexpr StockEntry builtins[] = {
        {"gelu", "unary_out"}, {"relu", "unary_out"},         {"rms_norm", "norm_out"},
        {"silu", "unary_out"}, {"silu_and_mul", "unary_out"},
    };
    return builtins;
}

}  // namespace khub
