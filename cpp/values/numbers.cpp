#include "values/numbers.hpp"

#include <cstdlib>
#include <iterator>

#include "values/scaling.hpp"

namespace rowfeed {
namespace {

// Without a point, strtod is free of the locale.
double scale_slowly(const char* begin, const char* end, int64_t tens) {
  std::string text;
  std::copy_if(begin, end, std::back_inserter(text), is_digit);
  return std::strtod((text + 'e' + std::to_string(tens)).c_str(), nullptr);
}

const char* append_digits(const char* at, const char* end, uint64_t& digits) {
  for (; at != end && is_digit(*at); ++at) digits = digits * 10 + uint64_t(*at - '0');
  return at;
}

const char* append_eights(const char* at, const char* end, uint64_t& digits) {
  for (; end - at >= 8; at += 8) {
    uint64_t word = load<uint64_t>(at) - 0x3030303030303030;
    if ((word | (word + 0x7676767676767676)) & 0x8080808080808080) break;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    digits = digits * 100000000 + ((word * 10000 + (word >> 32)) & 0xffffffff);
  }
  return at;
}

size_t significant_digits(const char* begin, const char* end) {
  return size_t(
      std::count_if(std::find_if(begin, end, [](char c) { return c > '0' && c <= '9'; }), end, is_digit));
}

size_t separator_size(Cell text, char thousands) {
  if (text[0] == thousands) return 1;
  if (thousands == ' ' && text.substr(0, 2) == "\xc2\xa0") return 2;
  if (thousands == ' ' && text.substr(0, 3) == "\xe2\x80\xaf") return 3;
  return thousands == '\'' && text.substr(0, 3) == "\xe2\x80\x99" ? 3 : 0;
}

// The ASCII form of a typographic minus, or of a full-width digit or mark, at the start of `text`; or 0.
char wide_sign(Cell text) {
  if (text.size() < 3 || int8_t(text[0]) >= 0) return 0;
  if (text.substr(0, 3) == "\xe2\x88\x92") return '-';
  const auto last = uint8_t(text[2]);
  return text.substr(0, 2) == "\xef\xbc" && last >= 0x8b && last <= 0x99 ? char(last - 0x60) : 0;
}

std::string narrowed(Cell text) {
  std::string narrow;
  for (char sign; !text.empty(); text.remove_prefix(sign ? 3 : 1))
    narrow += (sign = wide_sign(text)) ? sign : text[0];
  return narrow;
}

}  // namespace

double parse_number(Cell text, char decimal) {
  if (text.empty()) return kNotANumber;
  const bool negative = text[0] == '-';
  const char *begin = text.data() + (negative | (text[0] == '+')), *end = text.data() + text.size();
  uint64_t digits = 0;
  const char* at = append_digits(begin, end, digits);
  int64_t count = at - begin, tens = 0;
  if (at != end && *at == decimal) {
    const char* fraction = at + 1;
    at = append_digits(append_eights(fraction, end, digits), end, digits);
    tens = fraction - at;
    count -= tens;
  }
  if (count == 0) return kNotANumber;
  const char* digits_end = at;
  if (at != end) {
    if (ascii_lower(*at) != 'e' || ++at == end) return kNotANumber;
    const int64_t sign = 1 - 2 * (*at == '-');
    at += (*at == '-') | (*at == '+');
    if (at == end) return kNotANumber;
    int64_t exponent = 0;
    for (; at != end; ++at) {
      if (!is_digit(*at)) return kNotANumber;
      exponent = std::min<int64_t>(exponent * 10 + (*at - '0'), int64_t(1) << 40);
    }
    tens += sign * exponent;
  }
  double value =
      count <= 19 || significant_digits(begin, digits_end) <= 19 ? scale(digits, tens) : kNotANumber;
  if (value != value) value = scale_slowly(begin, digits_end, tens);
  return with_sign(value, negative);
}

double parse_formatted(Cell text, NumberFormat format) {
  const double plain = parse_number(text, format.decimal);
  if (plain == plain || text.empty()) return plain;
  if (wide_sign(text) || (text.size() > 1 && text[0] == '-' && wide_sign(text.substr(1))))
    return parse_formatted(narrowed(text), format);
  if (!format.thousands) return plain;
  const size_t sign = text[0] == '-' || text[0] == '+';
  std::string bare(text.substr(0, sign));
  text.remove_prefix(sign);
  for (size_t groups = 0;; ++groups) {
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const size_t separator = digits < text.size() ? separator_size(text.substr(digits), format.thousands) : 0;
    if (!separator)
      return groups && digits != 3 ? kNotANumber : parse_number(bare.append(text), format.decimal);
    // Groups of two are the Indian style.
    if (digits > 3 || digits < (groups ? 2 : 1) || (!groups && text[0] == '0')) return kNotANumber;
    bare.append(text.substr(0, digits));
    text.remove_prefix(digits + separator);
  }
}

}  // namespace rowfeed
