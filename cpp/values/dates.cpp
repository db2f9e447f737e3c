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

  bool in_order(std::string_view order) {
    const Cell whole = rest_;
    if (name(kWeekdays, 7) && skip_marks().empty()) rest_ = whole;
    Part first, second, third;
    if (!part(first)) return false;
    const Cell marks = skip_marks();
    if (!part(second)) return false;
    if (rest_.empty() || rest_ == "月") return month_alone(first, marks, second);
    const Cell later_marks = skip_marks();
    if (!part(third)) return false;
    skip("日");
    const bool all_numbers = first.digits && second.digits && marks != "年";
    if (all_numbers && (marks != later_marks || trimmed(marks).empty())) return false;
    // 1.2.10 is a version.
    if (all_numbers && marks == "." && first.digits + second.digits + third.digits < 6) return false;
    // Server logs put a colon after the year. After two digits, it shows that they were an hour.
    const bool has_time =
        skip(" at ") || skip(", ") || skip(" ") || skip("t") || (third.digits == 4 && skip(":"));
    if (has_time && !time_of_day()) return false;
    if (first.digits == 4 || (order == "ymd" && first.digits == 2 && third.digits != 4))
      return set(first, second, third);
    if (!first.digits || (second.digits && order == "mdy")) return set(third, first, second);
    return (!second.digits || order == "dmy") && set(third, second, first);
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
  // A number, or with no `digits` a month's name.
  struct Part {
    int value = 0;
    size_t digits = 0;
  };

  bool part(Part& out) {
    const size_t before = rest_.size();
    if (!number(1, 4, out.value)) return (out.value = skip_word("sept") ? 9 : name(kMonths, 12));
    out.digits = before - rest_.size();
    if (!rest_.empty() && rest_[0] > '9')
      skip_word("st") || skip_word("nd") || skip_word("rd") || skip_word("th");
    return true;
  }

  Cell skip_marks() {
    const Cell before = rest_;
    if (!(skip("/") || skip("-") || skip(".") || skip(",") || skip("年") || skip("月"))) skip(" of ");
    while (skip(" ")) continue;
    return before.substr(0, before.size() - rest_.size());
  }

  bool set(Part year, Part month, Part day) {
    year_ = year.digits == 2 ? year.value + (year.value < 69 ? 2000 : 1900) : year.value;
    month_ = month.value;
    day_ = day.value;
    return (year.digits == 2 || year.digits == 4) && month.digits <= 2 &&
           (day.digits == 1 || day.digits == 2);
  }

  // 2024-03, 03/2024 or March 2024. With a dot it is a fraction, and with one digit a range or a ratio.
  bool month_alone(Part first, Cell marks, Part second) {
    skip("月");
    if (second.digits == 4) std::swap(first, second);
    const bool is_month =
        !second.digits || marks == "年" || (second.digits == 2 && (marks == "-" || marks == "/"));
    return is_month && first.digits == 4 && set(first, second, {1, 1});
  }

  bool time_of_day() {
    rest_ = trimmed(rest_);
    if (!number(1, 2, hour_)) return false;
    const bool has_minutes = skip(":") || skip(".");
    if (has_minutes && !number(2, 2, minute_)) return false;
    if ((skip(":") || skip(".")) && !(number(2, 2, second_) && (!(skip(".") || skip(",")) || fraction())))
      return false;
    skip(" ") || skip("\xe2\x80\xaf");
    half_day_ = skip("am") || skip("a.m.") ? 0 : skip("pm") || skip("p.m.") ? 1 : -1;
    if (half_day_ < 0 ? !has_minutes : hour_ > 12) return false;
    skip(" ");
    return rest_.empty() || skip("gmt") || zone();
  }

  bool skip_word(std::string_view lower) {
    const bool ends = rest_.size() <= lower.size() || uint8_t(ascii_lower(rest_[lower.size()]) - 'a') >= 26;
    return ends && skip(lower);
  }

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
  if (format == "iso") return parser.iso() ? parser.days() : kNotANumber;
  const bool is_order = format.find('%') == format.npos;
  return (is_order ? parser.in_order(format) : parser.follow(format)) ? parser.days() : kNotANumber;
}

}  // namespace rowfeed
