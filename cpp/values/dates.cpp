#include "values/dates.hpp"

#include "bits.hpp"
#include "values/numbers.hpp"

namespace rowfeed {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};
constexpr int kDaysBeforeMonth[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};

class DateParser {
 public:
  explicit DateParser(Cell text) : rest_(text) {}

  bool iso() {
    if (!whole_seconds()) {
      if (!(number(4, 4, year_) && skip("-") && number(2, 2, month_) && skip("-") && number(2, 2, day_)))
        return false;
      if (rest_.empty()) return true;
      if (!((skip("t") || skip(" ")) && number(1, 2, hour_) && skip(":") && number(2, 2, minute_)))
        return false;
      if (!skip(":")) return zone_or_end();
      if (!number(2, 2, second_)) return false;
    }
    return rest_.empty() || ((!skip(".") || fraction()) && zone_or_end());
  }

  bool follow(std::string_view format) {
    for (size_t i = 0; i < format.size(); ++i) {
      const char expected = ascii_lower(format[i]);
      const bool is_directive = expected == '%' && i + 1 < format.size();
      if (!(is_directive ? directive(format[++i]) : skip({&expected, 1}))) return false;
      if (expected == ' ') rest_ = trimmed(rest_);
    }
    return true;
  }

  double days() const {
    if (!rest_.empty() || year_ < 1 || month_ < 1 || month_ > 12) return kNotANumber;
    const bool leap = (year_ % 4 == 0) & ((year_ % 100 != 0) | (year_ % 400 == 0));
    const auto before = [leap](int month) { return kDaysBeforeMonth[month - 1] + (leap & (month > 2)); };
    const int last_day = by_ordinal_ ? before(13) : before(month_ + 1) - before(month_);
    if (day_ < 1 || day_ > last_day || hour_ > 23 || minute_ > 59 || second_ > 61) return kNotANumber;
    const int years = year_ - 1, kDaysBefore1970 = 719162;
    const int date = years * 365 + years / 4 - years / 100 + years / 400 + before(month_) + day_ - 1;
    const int hour = half_day_ < 0 ? hour_ : hour_ % 12 + 12 * half_day_;
    const double seconds = hour * 3600 + (minute_ - zone_minutes_) * 60 + second_ + fraction_;
    return (double(date - kDaysBefore1970) * 86400 + seconds) / 86400;
  }

 private:
  // The usual start, 2024-03-10 08:30:00, a word at a time.
  bool whole_seconds() {
    if (rest_.size() < 19 || (rest_[10] != ' ' && rest_[10] != 'T')) return false;
    // Digits become their values, and the marks between them nought.
    const uint64_t date = load<uint64_t>(&rest_[0]) ^ load<uint64_t>("0000-00-"),
                   day = load<uint16_t>(&rest_[8]) ^ load<uint16_t>("00"),
                   time = load<uint64_t>(&rest_[11]) ^ load<uint64_t>("00:00:00");
    const auto over_nine = [](uint64_t word) {
      return (word | (word + 0x7676767676767676)) & 0x8080808080808080;
    };
    if (over_nine(date) | over_nine(day) | over_nine(time) | (date & 0xff0000ff00000000) |
        (time & 0xff0000ff0000))
      return false;
    const auto pair = [](uint64_t word, int byte) {
      return int((word * 10 + (word >> 8)) >> 8 * byte & 0xff);
    };
    year_ = 100 * pair(date, 0) + pair(date, 2);
    month_ = pair(date, 5);
    day_ = pair(day, 0);
    hour_ = pair(time, 0);
    minute_ = pair(time, 3);
    second_ = pair(time, 6);
    rest_.remove_prefix(19);
    return true;
  }

  bool zone_or_end() {
    skip(" ");
    return rest_.empty() || zone();
  }

  bool directive(char letter) {
    switch (letter) {
      case 'Y':
        return number(4, 4, year_);
      case 'y':
        return number(2, 2, year_) && (year_ += year_ < 69 ? 2000 : 1900);
      case 'm':
        return number(1, 2, month_);
      case 'd':
        return number(1, 2, day_);
      case 'j':
        return by_ordinal_ = number(1, 3, day_);
      case 'H':
      case 'I':
        return number(1, 2, hour_);
      case 'M':
        return number(1, 2, minute_);
      case 'S':
        return number(1, 2, second_);
      case 'f':
        return fraction();
      case 'p':
        return (half_day_ = skip("am") ? 0 : skip("pm") ? 1 : -1) >= 0;
      case 'b':
      case 'B':
        return (month_ = name(kMonths, 12));
      case 'a':
      case 'A':
        return name(kWeekdays, 7);
      case 'z':
        return zone();
      default:
        return letter == '%' && skip("%");
    }
  }

  bool skip(std::string_view lower) {
    if (rest_.size() < lower.size()) return false;
    for (size_t i = 0; i < lower.size(); ++i)
      if (ascii_lower(rest_[i]) != lower[i]) return false;
    rest_.remove_prefix(lower.size());
    return true;
  }

  bool number(size_t fewest, size_t most, int& out) {
    size_t size = 0;
    for (out = 0; size < std::min(most, rest_.size()) && is_digit(rest_[size]);)
      out = out * 10 + (rest_[size++] - '0');
    rest_.remove_prefix(size);
    return size >= fewest;
  }

  bool fraction() {
    const size_t before = rest_.size();
    int digits;
    if (!number(1, 9, digits)) return false;
    fraction_ = digits / kExactPowers[before - rest_.size()];
    return true;
  }

  int name(const std::string_view* names, int count) {
    for (int k = 0; k < count; ++k)
      if (skip(names[k]) || skip(names[k].substr(0, 3))) return k + 1;
    return 0;
  }

  bool zone() {
    if (skip("z") || skip("utc")) return true;
    const int sign = skip("+") ? 1 : skip("-") ? -1 : 0;
    int hours, minutes = 0;
    if (!sign || !number(2, 2, hours)) return false;
    if ((skip(":") || (!rest_.empty() && is_digit(rest_[0]))) && !number(2, 2, minutes)) return false;
    zone_minutes_ = sign * (hours * 60 + minutes);
    return true;
  }

  Cell rest_;
  // A leap year, so that a format without one takes 29 February.
  int year_ = 2000, month_ = 1, day_ = 1, hour_ = 0, minute_ = 0, second_ = 0, half_day_ = -1,
      zone_minutes_ = 0;
  double fraction_ = 0;
  bool by_ordinal_ = false;
};

}  // namespace

double parse_date(Cell text, std::string_view format) {
  DateParser parser(text);
  return (format == "iso" ? parser.iso() : parser.follow(format)) ? parser.days() : kNotANumber;
}

}  // namespace rowfeed
