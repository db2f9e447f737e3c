// Lines of JSON as an input.
#pragma once

#include <functional>

#include "inputs/json/keys.hpp"
#include "table/strip.hpp"
#include "values/kernels.hpp"

namespace rowfeed::json {

// What `keys` lead to, as in `rowfeed.formats.arrow.leaves.Leaf`. Its cells are the columns from `column` on.
struct Leaf {
  size_t column;
  std::vector<std::string> keys;
  std::vector<size_t> shape;
  int64_t place;   // -1 for none
  bool as_floats;  // whether whole numbers are rounded to doubles
  bool is_list;    // whether its one cell is the text of a whole list

  size_t size() const;
};

// A line that is not what the leaves expect, once someone else has read it: a cell for each place in each
// leaf, or what is wrong with it.
struct OddLine {
  std::vector<std::string> cells;
  std::string problem;
};
using ReadOddLines = std::function<std::vector<OddLine>(const std::vector<int64_t>& lines)>;

struct Columns {
  size_t count;
  std::vector<Leaf> leaves;  // the other columns are empty
  ReadOddLines read_odd_lines;
  bool portable;
};

// Line `i` starts at `starts[i]`, and ends at a line end or at `limits[i]`.
class JsonStrip final : public Strip {
 public:
  JsonStrip(std::string_view text, const int64_t* starts, const int64_t* limits, size_t count,
            const Columns& wanted);

  bool advance(Faults& faults) override;
  void numbers(size_t column, double* out) override;
  void cells(size_t column, Cell* out) override;
  void names(size_t column, Cell* out) override;
  bool holds_text(size_t) const override { return true; }
  bool is_typed_number(size_t column, size_t slot) const override {
    return written_as_[columns_[column].cell + slot] != kText;
  }

 private:
  // A `cell` is the first of a column's in `cells_`.
  struct Node {
    enum Form { kObject, kScalar, kList, kPlaces, kWholeList, kAlwaysOdd } form = kObject;
    size_t cell = 0;
    const Leaf* leaf = nullptr;
    std::vector<std::pair<size_t, size_t>> places;  // in the list, each with its cell
    std::unique_ptr<Keys> keys;
    std::vector<Node> fields;  // by the number of their key
  };
  struct Column {
    size_t cell = 0;
    bool as_floats = false;
  };
  enum Token : uint8_t { kText, kWhole, kReal };

  void add(const Leaf& leaf, size_t cell);
  const char* after_object(const char* at, Node& node, size_t slot);
  const char* after_nested(const char* at, Node& node, size_t slot);
  const char* after_numbers(const char* at, const Leaf& leaf, size_t axis, size_t size, size_t cell);
  const char* after_scalar(const char* at, size_t cell);
  void read_lines(Faults& faults);
  void fill_odd(const std::vector<int64_t>& lines, Faults& faults);
  void leave_out(const Fault* first, const Fault* last);

  std::string_view text_;
  const int64_t *starts_, *limits_;
  const Columns& wanted_;
  const Kernels& kernels_;
  Tokens tokens_;
  size_t capacity_, stride_, first_row_ = 0, next_row_ = 0;
  Node root_;
  std::vector<Column> columns_;
  std::vector<Cell> cells_;  // column by column, after one for all the empty ones
  std::vector<Token> written_as_;
};

}  // namespace rowfeed::json
