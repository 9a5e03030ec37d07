// Compiles the non-inline part of fmt into khub. fmt's shared library would load libstdc++.so at
// every start, Debian has no static fmt, and header-only fmt slows the compilation of every file.
// If another version of fmt needs more symbols, they still come from the shared library.

#include <fmt/format-inl.h>

#if FMT_VERSION < 100000
template fmt::detail::locale_ref::locale_ref(const std::locale&);
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
template auto fmt::detail::thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
#endif
