// fmt's compiled part, for the wheel: conda-forge has no static build of it, and using fmt from its
// headers alone makes the whole build four times as long.
#include <fmt/format-inl.h>

#if FMT_VERSION >= 120000
template std::locale fmt::locale_ref::get<std::locale>() const;

namespace fmt::detail {
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
}  // namespace fmt::detail
#endif
