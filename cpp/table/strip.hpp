// What the inputs (delimited text, JSON, Arrow) offer the sinks (summary, encoder): a few hundred rows at a
// time, column by column, so that each inner loop does one thing on data that is in the processor's cache.
#pragma once

#include "values/cell.hpp"
#include "values/numbers.hpp"

namespace rowfeed {

inline constexpr size_t kStripRows = 256;

struct ArrowLists;
struct Extent {
  size_t begin, end;
};

class Strip {
 public:
  virtual ~Strip() = default;

  // Moves on to the next rows. Those that cannot be split into columns go to `faults` instead.
  virtual bool advance(Faults& faults) = 0;
  // The column's plain numbers, with NaN for every other cell.
  virtual void numbers(size_t column, double* out) = 0;
  // Cells stay valid until `advance`. Stored numbers are spelled out, and a null is empty.
  virtual void cells(size_t column, Cell* out) = 0;
  // The cells in the form in which they are compared, where the input has several for one value.
  virtual void names(size_t column, Cell* out) { cells(column, out); }
  // Where cells are stored as indices into a list: those, and a bound on them. Otherwise 0.
  virtual size_t indices(size_t, uint32_t*) { return 0; }
  // Whether the cells are all stored whole numbers, which `out` then has.
  virtual bool wholes(size_t, int64_t*) { return false; }
  // Where cells are stored as lists: their items, and where each row's lie among those. Otherwise null.
  virtual const ArrowLists* lists(size_t, Extent*) { return nullptr; }
  virtual bool holds_text(size_t column) const = 0;
  virtual bool holds_floats(size_t) const { return false; }
  // Whether an expression or a join made the column, so that its gaps are settled, and all else is a value.
  virtual bool is_computed(size_t) const { return false; }
  // Whether the input says that a cell of such a column is a number, as JSON does. No spelling applies to it.
  virtual bool is_typed_number(size_t, size_t) const { return false; }
  // The row that a slot is reported under.
  virtual size_t row_of(size_t slot) const { return rows[slot]; }

  size_t columns = 0, total_rows = 0;
  size_t size = 0;
  size_t rows[kStripRows];  // the place of each among all the rows
  NumberFormat format;
  bool trims_text = false;  // whether spaces round free text are only padding
  Scratch scratch;
};

}  // namespace rowfeed
