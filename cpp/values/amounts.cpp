#include "values/amounts.hpp"

namespace rowfeed {
namespace {

constexpr Cell kNarrowSpace = "\xe2\x80\xaf";

bool take_front(Cell& text, Cell mark) {
  if (mark.empty() || text.substr(0, mark.size()) != mark) return false;
  text = trimmed(text.substr(mark.size()));
  return true;
}

bool take_back(Cell& text, Cell mark) {
  if (mark.empty() || text.size() < mark.size() || text.substr(text.size() - mark.size()) != mark)
    return false;
  text = trimmed(text.substr(0, text.size() - mark.size()));
  return true;
}

// Takes one sign from round the text, and gives it as 1 or -1; or 0.
int take_sign(Cell& text) {
  if (text.size() < 2) return 0;
  if (text.front() == '(' && text.back() == ')') return text = trimmed(text.substr(1, text.size() - 2)), -1;
  if (take_front(text, "+")) return 1;
  return -int(take_front(text, "-") || take_front(text, "\xe2\x88\x92") || take_back(text, "-"));
}

// Fortran writes 1.0D+03.
double parse_fortran(Cell text, NumberFormat marks) {
  const size_t letter = text.find_first_of("dD");
  if (letter == Cell::npos || text.find(marks.decimal) > letter) return kNotANumber;
  std::string usual(text);
  usual[letter] = 'e';
  return parse_number(usual, marks.decimal);
}

double parse_unsigned(Cell text, NumberFormat marks, bool is_per_cent) {
  if (text.empty() || text[0] == '-' || text[0] == '+') return kNotANumber;
  // An exponent rounds once, so that 1.1% is 0.011 to the bit.
  if (is_per_cent && text.find_first_of("eE") == Cell::npos)
    return parse_formatted(std::string(text) + "e-2", marks);
  const double value = parse_formatted(text, marks);
  return (value == value ? value : parse_fortran(text, marks)) / (is_per_cent ? 100 : 1);
}

}  // namespace

double parse_amount(Cell text, const AmountFormat& format) {
  // A spreadsheet's accounting format writes nought as "$ -".
  if (Cell rest = text; !format.needs_unit && (take_front(rest, format.unit) || take_back(rest, format.unit)))
    if (rest == "-") return 0;
  int sign = take_sign(text);
  const bool has_unit = take_back(text, format.unit) || take_front(text, format.unit);
  take_back(text, kNarrowSpace);
  if (!sign) sign = take_sign(text);
  const double value = parse_unsigned(text, format.marks, format.unit == "%");
  if (format.needs_unit && !has_unit && value != 0) return kNotANumber;
  return sign < 0 ? -value : value;
}

}  // namespace rowfeed
