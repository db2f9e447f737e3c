#include "inputs/arrow.hpp"

#include <numeric>
#include <stdexcept>

#include "lists/written.hpp"
#include "values/spelling.hpp"

namespace rowfeed {
namespace {

template <class T>
T element_of(const char* values, size_t element) {
  return load<T>(values + element * sizeof(T));
}

// Nulls come at random, so this is for arithmetic and not for a branch.
size_t valid_bit(const uint8_t* validity, size_t element) { return validity[element / 8] >> element % 8 & 1; }

}  // namespace

ArrowStrip::ArrowStrip(const std::vector<ArrowColumn>& arrays, const int64_t* picks, size_t count,
                       NumberFormat spelling, bool portable)
    : arrays_(arrays), picks_(picks), kernels_(choose_kernels(portable)) {
  columns = arrays.size();
  total_rows = count;
  format = spelling;
}

bool ArrowStrip::advance(Faults&) {
  scratch.clear();
  first_row_ += size;
  size = std::min(kStripRows, total_rows - first_row_);
  std::iota(rows, rows + size, first_row_);
  is_run_ = !picks_;
  if (picks_) {
    std::copy_n(picks_ + first_row_, size, stored_rows_);
  } else {
    std::copy_n(rows, size, stored_rows_);
  }
  return size > 0;
}

void ArrowStrip::move_to(const size_t* wanted, size_t count) {
  scratch.clear();
  std::copy_n(wanted, size = count, rows);
  is_run_ = !picks_ && count && rows[count - 1] - rows[0] == count - 1;
  for (size_t i = 0; i < count; ++i) stored_rows_[i] = picks_ ? size_t(picks_[rows[i]]) : rows[i];
}

void ArrowStrip::move_to_picks(size_t count, bool are_run) {
  is_run_ = are_run;
  scratch.clear();
  std::copy_n(picks_, size = count, stored_rows_);
}

template <class T, class Wide>
void ArrowStrip::widen(const ArrowColumn& array, Wide* out) const {
  const size_t count = size, first = element(array, 0);
  if (array.step == 1 && is_run_) {
    for (size_t i = 0; i < count; ++i) out[i] = Wide(element_of<T>(array.values, first + i));
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = Wide(element_of<T>(array.values, element(array, i)));
  }
}

template <class T>
void ArrowStrip::widen_with_gaps(const ArrowColumn& array, double* out) const {
  widen<T>(array, out);
  if (!array.validity) return;
  for (size_t i = 0, count = size; i < count; ++i) {
    const uint64_t bits = load<uint64_t>(out + i) | (valid_bit(array.validity, element(array, i)) - 1);
    out[i] = load<double>(&bits);  // all ones are NaN
  }
}

void ArrowStrip::numbers(size_t column, double* out) {
  const ArrowColumn& array = arrays_[column];
  switch (array.type) {
    case ArrowColumn::kAbsent:
      return void(std::fill_n(out, size, kNotANumber));
    case ArrowColumn::kFloat32:
      return widen_with_gaps<float>(array, out);
    case ArrowColumn::kFloat64:
      return widen_with_gaps<double>(array, out);
    case ArrowColumn::kInt32:
      return widen_with_gaps<int32_t>(array, out);
    case ArrowColumn::kInt64:
      return widen_with_gaps<int64_t>(array, out);
    case ArrowColumn::kString:
      Cell texts[kStripRows];
      strings(column, texts);
      return kernels_.parse(texts, 1, size, format.decimal, out);
  }
}

void ArrowStrip::cells(size_t column, Cell* out) {
  const ArrowColumn& array = arrays_[column];
  if (array.type == ArrowColumn::kString) return strings(column, out);
  if (array.lists) return spelled_lists(column, out);
  int64_t values[kStripRows];
  if (wholes(column, values)) {
    for (size_t i = 0, count = size; i < count; ++i) out[i] = spelled(values[i], scratch);
  } else {
    for (size_t i = 0; i < size; ++i) out[i] = spelled_number(array, element(array, i));
  }
}

size_t ArrowStrip::indices(size_t column, uint32_t* out) {
  const ArrowColumn& array = arrays_[column];
  return array.indices ? entries(array, out) : 0;
}

bool ArrowStrip::wholes(size_t column, int64_t* out) {
  const ArrowColumn& array = arrays_[column];
  if (array.type != ArrowColumn::kInt32 && array.type != ArrowColumn::kInt64) return false;
  for (size_t i = 0; array.validity && i < size; ++i)
    if (!valid_bit(array.validity, element(array, i))) return false;
  array.type == ArrowColumn::kInt32 ? widen<int32_t>(array, out) : widen<int64_t>(array, out);
  return true;
}

const ArrowLists* ArrowStrip::lists(size_t column, Extent* out) {
  const ArrowColumn& array = arrays_[column];
  const ArrowLists* lists = array.lists;
  for (size_t i = 0; lists && i < size; ++i) {
    const size_t row = element(array, i);
    out[i] = {element_of<uint32_t>(lists->offsets, row), element_of<uint32_t>(lists->offsets, row + 1)};
    if (array.validity && !valid_bit(array.validity, row)) out[i].end = out[i].begin;
    if (out[i].begin > out[i].end || out[i].end > lists->count)
      throw std::invalid_argument("a list lies outside its items");
  }
  return lists;
}

// A null gets the index after the last entry's.
size_t ArrowStrip::entries(const ArrowColumn array, uint32_t* out) const {
  const size_t count = size;
  const auto null = uint32_t(array.entries);
  for (size_t i = 0; i < count; ++i) out[i] = element_of<uint32_t>(array.indices, element(array, i));
  for (size_t i = 0; array.validity && i < count; ++i)
    out[i] = null ^ ((out[i] ^ null) & -uint32_t(valid_bit(array.validity, element(array, i))));
  uint32_t outside = 0;
  for (size_t i = 0; i < count; ++i) outside |= out[i] > null;
  if (outside) throw std::invalid_argument("an index lies outside its dictionary");
  return array.entries + 1;
}

void ArrowStrip::strings(size_t column, Cell* out) {
  const ArrowColumn array = arrays_[column];
  uint32_t chosen[kStripRows];
  if (array.indices) entries(array, chosen);
  for (size_t i = 0, count = size; i < count; ++i) {
    const size_t at = array.indices ? chosen[i] : element(array, i);
    const size_t is_filled =
        array.indices ? at < array.entries : !array.validity || valid_bit(array.validity, at);
    const size_t begin = element_of<uint32_t>(array.values, at),
                 end = element_of<uint32_t>(array.values, at + is_filled);
    if (begin > end || end > array.bytes.size())
      throw std::invalid_argument("a string lies outside its buffer");
    out[i] = Cell(array.bytes.data() + begin, end - begin);
    if (end + kSlack > array.bytes.size()) out[i] = scratch.keep(out[i]);
  }
}

void ArrowStrip::spelled_lists(size_t column, Cell* out) {
  Extent extents[kStripRows];
  const ArrowLists& stored = *lists(column, extents);
  const ArrowColumn& array = arrays_[column];
  ArrowStrip items(stored.items, nullptr, stored.count, format, true);
  Cell spelled_items[kStripRows];
  std::string text;
  for (size_t i = 0; i < size; ++i) {
    text = "[";
    for (size_t at = extents[i].begin; at < extents[i].end; at += items.size) {
      size_t wanted[kStripRows];
      const size_t count = std::min(kStripRows, extents[i].end - at);
      std::iota(wanted, wanted + count, at);
      items.move_to(wanted, count);
      items.cells(0, spelled_items);
      for (size_t k = 0; k < count; ++k) append_item(spelled_items[k], items.holds_text(0), text);
    }
    const bool is_null = array.validity && !valid_bit(array.validity, element(array, i));
    out[i] = is_null ? kEmptyCell : scratch.keep(text += ']');
  }
}

Cell ArrowStrip::spelled_number(const ArrowColumn& array, size_t element) {
  if (array.validity && !valid_bit(array.validity, element)) return kEmptyCell;
  switch (array.type) {
    case ArrowColumn::kFloat32:
      return spelled_real(element_of<float>(array.values, element), scratch);
    case ArrowColumn::kFloat64:
      return spelled_real(element_of<double>(array.values, element), scratch);
    case ArrowColumn::kInt32:
      return spelled(element_of<int32_t>(array.values, element), scratch);
    case ArrowColumn::kInt64:
      return spelled(element_of<int64_t>(array.values, element), scratch);
    default:
      return kEmptyCell;
  }
}

}  // namespace rowfeed
