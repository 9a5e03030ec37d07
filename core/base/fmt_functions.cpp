// fmt's compiled part. Its shared library would bring in libstdc++'s at every start, Debian has no
// static one, and header-only fmt slows down the compiling of every file. What another version
// needs beyond this still comes from the shared library.

#include <fmt/format-inl.h>

#if FMT_VERSION < 100000
template fmt::detail::locale_ref::locale_ref(const std::locale&);
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
template auto fmt::detail::thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
#endif
