// Delimited text: finding its rows, and splitting them into cells.
#pragma once

#include "table/strip.hpp"
#include "values/kernels.hpp"

namespace rowfeed {

struct Dialect {
  std::string separator;  // " " is any run of blanks
  char quote = 0;
  NumberFormat format;
  // Only LF ends a line, and a row is cut once, at its first or last separator, if it has two fields.
  bool lines = false, cut_at_first = false;
  size_t fields = 1;          // that hold data
  size_t written_fields = 1;  // with the empty ones that trailing separators make
  bool ragged = false;
  bool doubts_quotes = false;  // refuse a quoted line break where plain quotes would fit as well
  std::vector<std::string> header;
  std::vector<int64_t> order;  // the field that holds each column; -1 for an absent one
  char escape = 0;             // makes a quote, a separator or itself plain
  char end_mark = 0;           // ends each row, and is no part of its last field
  bool keeps_gap_rows = false;
  // The characters that each field of aligned text spans, by which those of a short row are placed.
  std::vector<std::pair<size_t, size_t>> spans;
  bool portable = false;
};

struct FoundRows {
  std::vector<int64_t> starts;  // blank rows are left out
  // Rows of empty fields that were left out, and rows whose lines could each be a row.
  std::vector<int64_t> gap_rows, joined_rows;
  size_t end = 0;          // where the first row that was not taken starts
  size_t lines = 0;        // line ends before `end`
  bool in_quotes = false;  // whether the text ran out inside quotes
  struct {
    bool hold_line_end = false;
    bool stray = false;        // one is neither at the start of a field nor at its end
    bool surely_open = false;  // one is followed by what cannot follow a closing one
  } quotes;
};

// The rows that start from `begin` up to `stop`. A row that `text` cuts short is taken only if `is_final`.
// `gap_rows` and `joined_rows` are filled only if it `doubts`.
FoundRows find_rows(std::string_view text, size_t begin, size_t stop, bool is_final, const Dialect& dialect,
                    bool doubts = false);

// Row `i` starts at `starts[i]`, and ends at a line end or at `limits[i]`.
class DelimitedStrip final : public Strip {
 public:
  DelimitedStrip(std::string_view text, const int64_t* starts, const int64_t* limits, size_t count,
                 const Dialect& dialect);

  bool advance(Faults& faults) override;
  void numbers(size_t column, double* out) override;
  void cells(size_t column, Cell* out) override;
  void names(size_t column, Cell* out) override;
  bool holds_text(size_t) const override { return true; }

  // One row's fields, however many it has, and what is wrong with its quotes, if anything.
  std::pair<std::vector<Cell>, const char*> fields(size_t row);
  size_t width(size_t row) { return split(row, nullptr, 0).count; }

 private:
  struct Split {
    size_t count;
    const char* problem;
  };
  Split split(size_t row, Cell* out, size_t room);
  size_t split_regular(size_t row, Cell* out);
  Split split_line(size_t row, Cell* out) const;
  Cell text_of(size_t row) const {
    return text_.substr(size_t(starts_[row]), size_t(limits_[row] - starts_[row]));
  }
  Cell unescaped(Cell written, bool is_quoted);
  size_t place_by_spans(Cell row, Cell* cells, size_t count) const;
  const char* likely_cause(const char* problem, Cell row) const;
  const char* check_count(Cell* cells, size_t count) const;

  std::string_view text_;
  const int64_t *starts_, *limits_;
  const Dialect& dialect_;
  const Kernels& kernels_;
  size_t stride_, capacity_, next_row_ = 0;
  std::vector<Cell> cells_;
  std::vector<uint32_t> field_starts_;
  uint64_t words_[Marks::kWords];
};

}  // namespace rowfeed
