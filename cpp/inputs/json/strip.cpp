#include "inputs/json/strip.hpp"

#include <numeric>

#include "values/spelling.hpp"

namespace rowfeed::json {
namespace {

constexpr size_t kMostKeys = 1 << 15;   // of one object, that are remembered
constexpr size_t kMostCells = 1 << 21;  // short lines may stand for many columns, nearly all gaps

size_t rows_at_once(size_t count, const Columns& wanted) {
  size_t columns = 1;
  for (const Leaf& leaf : wanted.leaves) columns += leaf.size();
  return std::min(count, std::clamp<size_t>(kMostCells / columns, 1, kStripRows));
}

// As a stored number is spelled, so that 1.50 and 15e-1 are one category.
Cell respelled(Cell number, bool is_whole, bool as_floats, Scratch& scratch) {
  if (is_whole && (!as_floats || number.size() <= kExactDigits))
    return number == "-0" ? number.substr(1) : number;
  const double value = parse_number(number, '.');
  if (number.size() > kExactDigits || std::fabs(value) < 1e-3 || number.find_first_of("eE") != Cell::npos)
    return spelled_real(value, scratch);
  const size_t last = number.find_last_not_of('0');
  return number.substr(0, last + (number[last] != '.'));
}

}  // namespace

size_t Leaf::size() const {
  return std::accumulate(shape.begin(), shape.end(), size_t(1), std::multiplies());
}

JsonStrip::JsonStrip(std::string_view text, const int64_t* starts, const int64_t* limits, size_t count,
                     const Columns& wanted)
    : text_(text),
      starts_(starts),
      limits_(limits),
      wanted_(wanted),
      kernels_(choose_kernels(wanted.portable)),
      tokens_(wanted.portable),
      capacity_(rows_at_once(count, wanted)),
      stride_(capacity_ + 4),  // so that a row's cells do not share cache sets
      columns_(wanted.count) {
  columns = wanted.count;
  total_rows = count;
  root_.keys = std::make_unique<Keys>(kMostKeys);
  size_t cell = stride_;
  for (const Leaf& leaf : wanted.leaves) {
    add(leaf, cell);
    for (size_t k = 0; k < leaf.size(); ++k, cell += stride_)
      columns_.at(leaf.column + k) = {cell, leaf.as_floats};
  }
  cells_.resize(cell);
  written_as_.resize(cell);
}

void JsonStrip::add(const Leaf& leaf, size_t cell) {
  Node* node = &root_;
  for (const std::string& key : leaf.keys) {
    if (!node->keys) node->keys = std::make_unique<Keys>(kMostKeys);
    const size_t number = node->keys->number_of(scratch.keep(key));
    node->fields.resize(std::max(number + 1, node->fields.size()));
    node = &node->fields[number];
  }
  const Node::Form form = leaf.is_list         ? Node::kWholeList
                          : leaf.place >= 0    ? Node::kPlaces
                          : leaf.shape.empty() ? Node::kScalar
                                               : Node::kList;
  node->form = node->leaf && node->form != form ? Node::kAlwaysOdd : form;
  node->cell = cell;
  node->leaf = &leaf;
  if (form == Node::kPlaces) node->places.emplace_back(size_t(leaf.place), cell);
}

bool JsonStrip::advance(Faults& faults) {
  for (size = 0; !size && next_row_ < total_rows;) read_lines(faults);
  return size > 0;
}

void JsonStrip::read_lines(Faults& faults) {
  scratch.clear();
  tokens_.scratch.clear();
  first_row_ = next_row_;
  next_row_ += size = std::min(capacity_, total_rows - first_row_);
  std::fill(cells_.begin(), cells_.end(), kEmptyCell);
  std::fill(written_as_.begin(), written_as_.end(), kText);
  std::vector<int64_t> odd_lines;
  for (size_t slot = 0; slot < size; ++slot) {
    const size_t row = rows[slot] = first_row_ + slot;
    const auto object = [&](const char* at) { return after_object(at, root_, slot); };
    if (!read_line(tokens_.line(text_, starts_[row], limits_[row]), object))
      odd_lines.push_back(int64_t(row));
  }
  if (!odd_lines.empty()) fill_odd(odd_lines, faults);
}

inline const char* JsonStrip::after_scalar(const char* at, size_t cell) {
  if (*at == '"') return tokens_.after_string(at, cells_[cell]);
  const char* end;
  if (*at <= '9') {
    bool is_whole;
    end = tokens_.after_number(at, is_whole);
    written_as_[cell] = is_whole ? kWhole : kReal;
  } else if (*at == 'n') {
    return after_word(at, "null");
  } else if (*at == 'N') {
    return after_word(at, "NaN");
  } else {
    end = *at == 't' ? after_word(at, "true") : after_word(at, "false");
  }
  if (end) cells_[cell] = Cell(at, size_t(end - at));
  return end;
}

const char* JsonStrip::after_object(const char* at, Node& node, size_t slot) {
  Node* fields = node.fields.data();
  const size_t count = node.fields.size();
  return node.keys->after_object(at, tokens_, [=](size_t number, const char* value) {
    if (number >= count) return tokens_.after_value(value);
    Node& field = fields[number];
    return field.form == Node::kScalar ? after_scalar(value, field.cell + slot)
                                       : after_nested(value, field, slot);
  });
}

const char* JsonStrip::after_nested(const char* at, Node& node, size_t slot) {
  if (*at == 'n') return after_word(at, "null");
  if (node.form == Node::kObject) return *at == '{' ? after_object(at, node, slot) : nullptr;
  if (node.form == Node::kList) return after_numbers(at, *node.leaf, 0, node.leaf->size(), node.cell + slot);
  if (node.form == Node::kWholeList) {
    if (*at != '[') return after_scalar(at, node.cell + slot);
    const char* end = tokens_.after_value(at);
    if (end) cells_[node.cell + slot] = Cell(at, size_t(end - at));
    return end;
  }
  if (node.form == Node::kAlwaysOdd || *at != '[') return nullptr;
  size_t length = 0;
  auto next = node.places.begin();
  return after_list(at, [&](const char* element) {
    const bool is_wanted = next != node.places.end() && next->first == length++;
    return is_wanted ? after_scalar(element, next++->second + slot) : tokens_.after_value(element);
  });
}

// A list along one axis of a leaf's shape, which holds `size` cells in all. An empty one is a gap.
const char* JsonStrip::after_numbers(const char* at, const Leaf& leaf, size_t axis, size_t size,
                                     size_t cell) {
  if (*at != '[') return after_word(at, "null");
  const size_t wanted = leaf.shape[axis], inner = size / wanted;
  const bool is_last = axis + 1 == leaf.shape.size();
  size_t length = 0;
  at = after_list(at, [&](const char* element) -> const char* {
    if (length == wanted) return nullptr;
    const size_t first = cell + length++ * inner * stride_;
    return is_last ? after_scalar(element, first) : after_numbers(element, leaf, axis + 1, inner, first);
  });
  return length == wanted || length == 0 ? at : nullptr;
}

// One call for the whole strip, since the caller's function has to take a lock.
void JsonStrip::fill_odd(const std::vector<int64_t>& lines, Faults& faults) {
  const std::vector<OddLine> read = wanted_.read_odd_lines(lines);
  const size_t earlier = faults.size();
  for (size_t k = 0; k < lines.size(); ++k) {
    const OddLine& line = read.at(k);
    if (!line.problem.empty()) faults.push_back({lines[k], -1, "json", line.problem});
    size_t place = 0;
    for (size_t cell = stride_ + size_t(lines[k]) - first_row_; cell < cells_.size(); cell += stride_) {
      cells_[cell] = scratch.keep(line.cells.at(place++));
      written_as_[cell] = kText;
    }
  }
  if (faults.size() > earlier) leave_out(&faults[earlier], faults.data() + faults.size());
}

// A bad line has no cells. If it had gaps, it would hide the first true gap of each column from a summary.
void JsonStrip::leave_out(const Fault* first, const Fault* last) {
  size_t kept = 0;
  for (size_t slot = 0; slot < size; ++slot) {
    if (first != last && size_t(first->row) == rows[slot]) {
      ++first;
      continue;
    }
    for (size_t column = stride_; column < cells_.size(); column += stride_) {
      cells_[column + kept] = cells_[column + slot];
      written_as_[column + kept] = written_as_[column + slot];
    }
    rows[kept++] = rows[slot];
  }
  size = kept;
}

void JsonStrip::numbers(size_t column, double* out) {
  kernels_.parse(&cells_[columns_[column].cell], 1, size, format.decimal, out);
}

void JsonStrip::cells(size_t column, Cell* out) { std::copy_n(&cells_[columns_[column].cell], size, out); }

void JsonStrip::names(size_t column, Cell* out) {
  cells(column, out);
  const auto [cell, as_floats] = columns_[column];
  for (size_t i = 0; i < size; ++i)
    if (const Token token = written_as_[cell + i]; token != kText)
      out[i] = respelled(out[i], token == kWhole, as_floats, scratch);
}

}  // namespace rowfeed::json
