#include "inputs/delimited.hpp"

namespace rowfeed {
namespace {

constexpr size_t kStripCells = 4096;

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }
bool is_aligned(const Dialect& dialect) {
  return dialect.separator.size() == 1 && dialect.separator[0] == ' ';
}
char quote_or_line_end(const Dialect& dialect) { return dialect.quote ? dialect.quote : '\n'; }
Cell between(const char* begin, const char* end) { return {begin, size_t(end - begin)}; }

bool starts_with_space(Cell cell) { return (cell.data()[0] == ' ') & !cell.empty(); }

bool is_padding(char byte, const Dialect& dialect) {
  return (byte == ' ' || byte == '\t') && byte != dialect.separator[0];
}

bool only_padding(const char* begin, const char* end, const Dialect& dialect) {
  return std::all_of(begin, end, [&](char byte) { return is_padding(byte, dialect); });
}

bool may_end_field(char byte, const Dialect& dialect) {
  return byte == dialect.separator[0] || is_line_end(byte) || byte == ' ' || byte == '\t';
}

bool is_escaped(const char* row, const char* at, const Dialect& dialect) {
  if (!dialect.escape) return false;
  const char* first = at;
  while (first != row && first[-1] == dialect.escape) --first;
  return (at - first) % 2;
}

// A quote is special only at the start of a field: 5'10" is plain text.
bool opens_field(const char* row, const char* quote, const Dialect& dialect) {
  if (is_aligned(dialect)) return quote == row || quote[-1] == ' ' || quote[-1] == '\t';
  while (quote != row && is_padding(quote[-1], dialect)) --quote;
  const size_t size = dialect.separator.size();
  return quote == row || (size_t(quote - row) >= size && Cell(quote - size, size) == dialect.separator &&
                          !is_escaped(row, quote - size, dialect));
}

// If quotes were plain.
size_t count_fields(Cell line, const Dialect& dialect) {
  size_t count = 0;
  if (is_aligned(dialect)) {
    for (size_t at = 0; (at = line.find_first_not_of(" \t", at)) != Cell::npos; ++count)
      at = line.find_first_of(" \t", at);
    return count;
  }
  for (size_t at = 0; (at = line.find(dialect.separator, at)) != Cell::npos; ++count)
    at += dialect.separator.size();
  return count + 1;
}

bool fits_without_quotes(Cell row, const Dialect& dialect) {
  for (size_t begin = 0, end; begin < row.size(); begin = end + 1) {
    end = size_t(std::find_if(row.begin() + begin, row.end(), is_line_end) - row.begin());
    if (end > begin && count_fields(row.substr(begin, end - begin), dialect) != dialect.written_fields)
      return false;
  }
  return dialect.written_fields > 1;
}

Cell without_end_mark(Cell cell, const Dialect& dialect) {
  while (!cell.empty() && (cell.back() == dialect.end_mark || cell.back() == ' ')) cell.remove_suffix(1);
  return cell;
}

bool is_blank(Cell row, const Dialect& dialect) {
  // This is how pandas and Python's csv write a gap in a table of one column.
  if (dialect.fields == 1 && row == "\"\"") return false;
  for (size_t i = 0; i < row.size(); ++i) {
    const char byte = row[i];
    // The last is the end-of-file mark of old Windows tools.
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\x1a') continue;
    if (dialect.lines) return false;
    if (byte == dialect.separator[0] && row.substr(i, dialect.separator.size()) == dialect.separator) {
      i += dialect.separator.size() - 1;
    } else if (byte == dialect.quote && i + 1 < row.size() && row[i + 1] == byte &&
               (!i || row[i - 1] != byte)) {
      ++i;
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

FoundRows find_rows(std::string_view text, size_t begin, size_t stop, bool is_final, const Dialect& dialect,
                    bool doubts) {
  const char *base = text.data(), *end = base + text.size(), *row = base + begin;
  const char quote = quote_or_line_end(dialect);
  uint64_t words[Marks::kWords];
  Marks marks(choose_kernels(dialect.portable), {quote, quote, quote}, row, end, end, words);
  FoundRows found;
  bool spans_lines = false;
  for (size_t lines = 0; row < base + std::min(stop, text.size());) {
    const char* at = marks.next();
    if (at == end) {
      if (!is_final) break;
    } else if (!is_line_end(*at)) {
      if (is_escaped(row, at, dialect)) {
        found.quotes.stray |= !found.in_quotes;
      } else if (!found.in_quotes) {
        found.in_quotes = opens_field(row, at, dialect);
        found.quotes.stray |= !found.in_quotes;
        found.quotes.surely_open |= at + 1 != end && at[1] != quote && !may_end_field(at[1], dialect);
      } else if (at + 1 != end && at[1] == quote) {
        marks.next();
      } else {
        found.in_quotes = false;
        found.quotes.stray |= at + 1 != end && !may_end_field(at[1], dialect);
      }
      continue;
    } else {
      if (dialect.lines && *at == '\r') continue;
      lines += dialect.lines || *at == '\r' || at == base || at[-1] != '\r';
      if (found.in_quotes) {
        found.quotes.hold_line_end = spans_lines = true;
        continue;
      }
    }
    const Cell written = between(row, at);
    if (!is_blank(written, dialect)) {
      found.starts.push_back(row - base);
      if (doubts && spans_lines && fits_without_quotes(written, dialect))
        found.joined_rows.push_back(row - base);
    } else if ((doubts || dialect.keeps_gap_rows) && dialect.fields > 1 &&
               count_fields(written, dialect) >= dialect.fields) {
      (dialect.keeps_gap_rows ? found.starts : found.gap_rows).push_back(row - base);
    }
    spans_lines = false;
    row = at + (at != end);
    found.lines = lines;
  }
  found.end = size_t(row - base);
  return found;
}

DelimitedStrip::DelimitedStrip(std::string_view text, const int64_t* starts, const int64_t* limits,
                               size_t count, const Dialect& dialect)
    : text_(text),
      starts_(starts),
      limits_(limits),
      dialect_(dialect),
      kernels_(choose_kernels(dialect.portable)),
      stride_((dialect.written_fields + 1) | 1),  // odd, so that a column's cells do not share cache sets
      capacity_(std::min(count, std::clamp<size_t>(kStripCells / stride_, 16, kStripRows))),
      cells_(capacity_ * stride_),
      field_starts_(stride_ + kSpareStarts) {
  columns = dialect.order.size();
  total_rows = count;
  format = dialect.format;
  trims_text = !dialect.lines;
}

bool DelimitedStrip::advance(Faults& faults) {
  scratch.clear();
  // Rows are mostly alike, so after one that is not regular the rest of the strip is not tried.
  bool regular = !dialect_.lines && dialect_.separator.size() == 1 && !is_aligned(dialect_);
  for (size = 0; size < capacity_ && next_row_ < total_rows; ++next_row_) {
    Cell* cells = &cells_[size * stride_];
    const size_t regular_count = regular ? split_regular(next_row_, cells) : 0;
    regular = regular_count > 0;
    auto [count, problem] = regular          ? Split{regular_count, nullptr}
                            : dialect_.lines ? split_line(next_row_, cells)
                                             : split(next_row_, cells, stride_);
    if (!problem && count && count < dialect_.spans.size())
      count = place_by_spans(text_of(next_row_), cells, count);
    if (dialect_.end_mark && count && count <= stride_)
      cells[count - 1] = without_end_mark(cells[count - 1], dialect_);
    if (!problem) problem = check_count(cells, count);
    if (problem) {
      problem = likely_cause(problem, text_of(next_row_));
      faults.push_back({int64_t(next_row_), -1, problem, std::to_string(count)});
      continue;
    }
    if (size_t(limits_[next_row_]) + kSlack > text_.size())
      for (size_t field = 0; field < dialect_.fields; ++field) cells[field] = scratch.keep(cells[field]);
    rows[size++] = next_row_;
  }
  return size > 0;
}

void DelimitedStrip::numbers(size_t column, double* out) {
  const int64_t field = dialect_.order[column];
  if (field < 0) return void(std::fill_n(out, size, kNotANumber));
  if (!starts_with_space(cells_[size_t(field)]))
    return kernels_.parse(&cells_[size_t(field)], stride_, size, format.decimal, out);
  Cell bare[kStripRows];
  names(column, bare);
  kernels_.parse(bare, 1, size, format.decimal, out);
}

// Many files have a space after each separator.
void DelimitedStrip::names(size_t column, Cell* out) {
  cells(column, out);
  if (!trims_text || !starts_with_space(out[0])) return;
  for (size_t i = 0, count = size; i < count; ++i) out[i].remove_prefix(starts_with_space(out[i]));
}

void DelimitedStrip::cells(size_t column, Cell* out) {
  const int64_t field = dialect_.order[column];
  const Cell* cell = field < 0 ? &kEmptyCell : &cells_[size_t(field)];
  const size_t step = field < 0 ? 0 : stride_;
  for (size_t i = 0, count = size; i < count; ++i) out[i] = cell[i * step];
}

std::pair<std::vector<Cell>, const char*> DelimitedStrip::fields(size_t row) {
  scratch.clear();
  std::vector<Cell> found(dialect_.lines ? 2 : split(row, nullptr, 0).count);
  const Split result =
      dialect_.lines ? split_line(row, found.data()) : split(row, found.data(), found.size());
  found.resize(std::max(result.count, dialect_.spans.size()));
  const bool is_short = !result.problem && result.count && result.count < dialect_.spans.size();
  found.resize(is_short ? place_by_spans(text_of(row), found.data(), result.count) : result.count);
  if (dialect_.end_mark && !found.empty()) found.back() = without_end_mark(found.back(), dialect_);
  return {found, result.problem};
}

DelimitedStrip::Split DelimitedStrip::split(size_t row, Cell* out, size_t room) {
  const char *begin = text_.data() + starts_[row], *end = text_.data() + limits_[row], *field = begin;
  const std::string_view separator = dialect_.separator;
  const bool aligned = is_aligned(dialect_), simple = separator.size() == 1 && !aligned && !dialect_.escape;
  const char first = separator[0], second = aligned ? '\t' : first, quote = quote_or_line_end(dialect_);
  Marks marks(kernels_, {first, second, quote}, begin, end, text_.data() + text_.size(), words_);
  size_t count = 0;
  bool spans_lines = false;
  const auto emit = [&](Cell cell) {
    if (count < room) out[count] = cell;
    ++count;
  };
  const auto has_escape = [&](Cell cell) {
    return dialect_.escape && cell.find(dialect_.escape) != Cell::npos;
  };
  const auto separates = [&](const char* at) {
    return aligned ? *at != quote : at >= field && between(at, end).substr(0, separator.size()) == separator;
  };
  for (;;) {
    const char* at = marks.next();
    if (simple) {
      for (; at != end && *at == first; field = at + 1, at = marks.next()) emit(between(field, at));
    }
    bool at_end = at == end || is_line_end(*at);
    if (!at_end && is_escaped(begin, at, dialect_)) continue;
    if (at_end || separates(at)) {
      const Cell cell = between(field, at);
      if (!aligned || at != field) emit(has_escape(cell) ? unescaped(cell, false) : cell);
    } else if (*at == quote && at >= field && only_padding(field, at, dialect_)) {
      const char* opening = at;
      bool escaped = false;
      for (;;) {
        if ((at = marks.next()) == end) return {count, "unclosed_quote"};
        spans_lines |= is_line_end(*at);
        if (*at != quote || is_escaped(begin, at, dialect_)) continue;
        if (at + 1 == end || at[1] != quote) break;
        escaped = marks.next();
      }
      const Cell cell = between(opening + 1, at);
      emit(escaped || has_escape(cell) ? unescaped(cell, true) : cell);
      const char* closing = at;
      at = marks.next();
      at_end = at == end || is_line_end(*at);
      if (!only_padding(closing + 1, at, dialect_) || !(at_end || separates(at)))
        return {count, spans_lines ? "runaway_quote" : "stray_quote"};
    } else {
      continue;
    }
    if (at_end) {
      const bool doubted =
          spans_lines && dialect_.doubts_quotes &&
          (count != dialect_.written_fields || fits_without_quotes(between(begin, at), dialect_));
      return {count, doubted ? "runaway_quote" : nullptr};
    }
    field = at + separator.size();
  }
}

size_t DelimitedStrip::split_regular(size_t row, Cell* out) {
  if (size_t(limits_[row]) + 64 > text_.size()) return 0;
  if (dialect_.escape && text_of(row).find(dialect_.escape) != Cell::npos) return 0;
  const RegularRow found = kernels_.split_regular(
      text_.data() + starts_[row], size_t(limits_[row] - starts_[row]), dialect_.separator[0],
      quote_or_line_end(dialect_), field_starts_.data(), out, stride_);
  for (size_t i = 0; found.doubles_quotes && i < found.fields; ++i)
    if (out[i].find(dialect_.quote) != Cell::npos) out[i] = unescaped(out[i], true);
  return found.fields;
}

DelimitedStrip::Split DelimitedStrip::split_line(size_t row, Cell* out) const {
  Cell line = between(text_.data() + starts_[row], text_.data() + limits_[row]);
  line = line.substr(0, line.find('\n'));
  if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
  const char separator = dialect_.separator[0];
  const size_t cut = dialect_.fields == 1    ? Cell::npos
                     : dialect_.cut_at_first ? line.find(separator)
                                             : line.rfind(separator);
  out[0] = line.substr(0, cut);
  if (cut == Cell::npos) return {1, dialect_.fields == 1 ? nullptr : "no_tab"};
  out[1] = line.substr(cut + 1);
  return {2, nullptr};
}

Cell DelimitedStrip::unescaped(Cell written, bool is_quoted) {
  char *begin = scratch.reserve(written.size()), *end = begin;
  const char quote = dialect_.quote, escape = dialect_.escape;
  if (!escape) {
    for (size_t at; (at = written.find(quote)) != Cell::npos; written.remove_prefix(at + 2))
      end = std::copy_n(written.data(), at + 1, end);
    return between(begin, std::copy(written.begin(), written.end(), end));
  }
  for (size_t at = 0; at < written.size(); *end++ = written[at++]) {
    if (at + 1 == written.size()) continue;
    const char byte = written[at], next = written[at + 1];
    at += byte == escape ? next == escape || (quote && next == quote) || next == dialect_.separator[0]
                         : is_quoted && byte == quote;
  }
  return between(begin, end);
}

// The new count of cells. They stay as they are unless each lies in a span of its own, with room for the
// gaps.
size_t DelimitedStrip::place_by_spans(Cell row, Cell* cells, size_t count) const {
  const auto& spans = dialect_.spans;
  const char* passed = row.data();
  size_t place = 0, field = 0;
  const auto move_to = [&](const char* at) {
    for (; passed != at; ++passed) place += (*passed & 0xc0) != 0x80;
    return place;
  };
  std::vector<Cell> placed(spans.size(), kEmptyCell);
  for (const Cell* cell = cells; cell != cells + count; ++cell) {
    if (cell->data() < passed || cell->data() > row.data() + row.size()) return count;  // it was rewritten
    const size_t before = place, first = move_to(cell->data()), end = move_to(cell->data() + cell->size());
    const size_t expected = field;
    while (field < spans.size() && spans[field].second <= first) ++field;
    if (field == spans.size() || spans[field].first >= end) return count;
    if (field > expected && first - before < 2) return count;
    placed[field++] = *cell;
  }
  std::copy(placed.begin(), placed.end(), cells);
  return placed.size();
}

// A backslash before a quote explains a row that cannot be split.
const char* DelimitedStrip::likely_cause(const char* problem, Cell row) const {
  const char escaped[] = {'\\', dialect_.quote};
  if (!dialect_.quote || dialect_.escape || row.find(Cell(escaped, 2)) == Cell::npos) return problem;
  const Cell name(problem);
  return name == "unclosed_quote" || name == "runaway_quote" ? "escaped_runaway" : "escaped_quote";
}

const char* DelimitedStrip::check_count(Cell* cells, size_t count) const {
  const size_t fields = dialect_.fields, written = dialect_.written_fields;
  const auto blank = [](Cell cell) { return trimmed(cell).empty(); };
  if (count != fields || written != fields) {
    // A row may add or drop the trailing separators, unless it could as well have lost a field in the middle.
    const bool fits = count == written || (written == fields && count == fields + 1) ||
                      (count == fields && !blank(cells[count - 1])) || (dialect_.ragged && count < written);
    if (!fits) return count < written ? "too_few" : "too_many";
    if (count < fields) std::fill(cells + count, cells + fields, kEmptyCell);
    if (count > fields && !std::all_of(cells + fields, cells + count, blank)) return "too_many";
  }
  const auto& header = dialect_.header;
  const auto same = [](const std::string& name, Cell cell) { return trimmed(cell) == name; };
  return !header.empty() && std::equal(header.begin(), header.end(), cells, same) ? "repeated_header"
                                                                                  : nullptr;
}

}  // namespace rowfeed
