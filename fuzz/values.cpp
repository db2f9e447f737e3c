// Each line is a cell: a number against the C library and the other kernel, a date, an amount and words.
#include <ctime>

#include "input.hpp"
#include "values/amounts.hpp"
#include "values/dates.hpp"
#include "values/kernels.hpp"
#include "values/spelling.hpp"
#include "values/unicode.hpp"

using namespace rowfeed;

bool same(double a, double b) { return a != a ? b != b : load<uint64_t>(&a) == load<uint64_t>(&b); }

double by_strtod(Cell cell, char decimal) {
  std::string text(cell);
  if (text.empty() || text.find_first_not_of(std::string("0123456789+-eE") + decimal) != text.npos)
    return kNotANumber;
  std::replace(text.begin(), text.end(), decimal, '.');
  char* end;
  const double value = std::strtod(text.c_str(), &end);
  return *end ? kNotANumber : value;
}

void check_date(Cell cell, Cell format) {
  const double days = parse_date(cell, format), iso = parse_date(cell, "iso");
  CHECK(!(std::fabs(days) > 3e6));
  if (iso != iso || (cell.size() != 10 && (cell.size() != 19 || cell[16] != ':' || cell[13] != ':'))) return;
  std::tm time{};
  std::sscanf(std::string(cell).c_str(), "%d-%d-%d%*c%d:%d:%d", &time.tm_year, &time.tm_mon, &time.tm_mday,
              &time.tm_hour, &time.tm_min, &time.tm_sec);
  time.tm_year -= 1900, time.tm_mon -= 1;
  CHECK(iso == double(timegm(&time)) / 86400 && iso == parse_date(cell, "ymd"));
}

void fuzz(Input& input) {
  const auto marks = input.one_of<NumberFormat>({{'.', 0}, {'.', ','}, {',', '.'}, {',', ' '}, {'.', '\''}});
  const AmountFormat amount{marks, input.one_of({"", "%", "$", "\xe2\x82\xac", "kg"}), input.flag()};
  Cell format = input.one_of({"dmy", "mdy", "ymd", "unambiguous", "%Y%m%d %H%M%S.%f%z", ""});
  const auto tokenizer = input.one_of({Tokenizer::kWord, Tokenizer::kChar});
  const char filler = input.one_of({'\0', '1', '.', '-', 'e', '\xff'});
  const auto text = input.rest();

  // Each cell has its slack and not a byte more.
  std::vector<std::vector<char>> held;
  std::vector<Cell> cells;
  for (Cell rest = view(text); !rest.empty();
       rest.remove_prefix(std::min(cells.back().size() + 1, rest.size()))) {
    const Cell line = rest.substr(0, rest.find('\n'));
    std::copy(line.begin(), line.end(), held.emplace_back(line.size() + kSlack, filler).begin());
    cells.emplace_back(held.back().data(), line.size());
  }
  if (format.empty() && !cells.empty()) format = cells[0];
  std::vector<double> values(cells.size());
  choose_kernels(false).parse(cells.data(), 1, cells.size(), marks.decimal, values.data());
  Scratch scratch;
  for (size_t i = 0; i < cells.size(); ++i) {
    const Cell cell = cells[i];
    const double value = parse_number(cell, marks.decimal);
    CHECK(same(value, values[i]) && same(value, by_strtod(cell, marks.decimal)));
    const double formatted = parse_formatted(cell, marks), amounted = parse_amount(trimmed(cell), amount);
    if (std::isfinite(value)) {
      CHECK(formatted == value && (amount.needs_unit || amount.unit == "%" || amounted == value));
      CHECK(parse_number(spelled_real(value, scratch), '.') == value);
    }
    check_date(cell, format);
    surely_normalized(cell);
    std::vector<Cell> tokens;
    tokenize(cell, tokenizer, SIZE_MAX, scratch, tokens);
    std::string joined;
    for (const Cell token : tokens) joined += token;
    CHECK(tokenizer == Tokenizer::kChar ? joined == cell : joined.size() <= cell.size());
  }
}
