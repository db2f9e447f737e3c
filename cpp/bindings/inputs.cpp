#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/tables.hpp"
#include "inputs/arrow.hpp"
#include "inputs/cutting.hpp"
#include "values/dates.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;

char only_byte(const std::string& text) {
  require(text.size() <= 1, "expected one ASCII character");
  return text[0];
}

nb::tuple cut_pieces(const Dialect& dialect, const Vector<uint8_t>& text, const Array<const int64_t>& table,
                     const std::string& name) {
  const Proof proof = name == "unquoted"      ? Proof::kUnquoted
                      : name == "whole lines" ? Proof::kWholeLines
                                              : Proof::kNone;
  require(table.ndim() == 2 && table.shape(1) * sizeof(int64_t) == sizeof(Piece), "wrong shape");
  std::vector<Piece> pieces(table.shape(0));
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece& piece = pieces[i] = load<Piece>(table.data() + i * table.shape(1));
    require(0 <= piece.first && piece.first <= piece.start && piece.start < piece.stop &&
                piece.stop <= piece.last && size_t(piece.last) <= text.size(),
            "a piece is out of range");
  }
  CutRows cut;
  {
    const nb::gil_scoped_release released;
    cut = cut_rows(reinterpret_cast<char*>(text.data()), pieces.data(), pieces.size(), proof, dialect);
  }
  return nb::make_tuple(to_numpy(std::move(cut.starts)), to_numpy(std::move(cut.limits)),
                        to_numpy(std::move(cut.counts)));
}

void bind_delimited(nb::module_& module) {
  nb::class_<Dialect>(module, "Splitter")
      .def(
          "__init__",
          [](Dialect* self, std::string separator, const std::string& quote, const std::string& decimal,
             const std::string& thousands, bool lines, bool cut_at_first, size_t fields,
             size_t written_fields, bool ragged, bool doubts_quotes, std::vector<std::string> header,
             std::vector<int64_t> order, const std::string& escape, const std::string& end_mark,
             bool keeps_gap_rows, std::vector<std::pair<size_t, size_t>> spans, bool portable) {
            require(!separator.empty() && fields >= 1 && fields <= written_fields && header.size() <= fields,
                    "bad dialect");
            require(!lines || written_fields <= 2, "a line has two fields at most");
            require(spans.size() <= written_fields, "too many spans");
            for (const int64_t field : order) require(field < int64_t(fields), "no such field");
            new (self) Dialect{std::move(separator),
                               only_byte(quote),
                               {only_byte(decimal), only_byte(thousands)},
                               lines,
                               cut_at_first,
                               fields,
                               written_fields,
                               ragged,
                               doubts_quotes,
                               std::move(header),
                               std::move(order),
                               only_byte(escape),
                               only_byte(end_mark),
                               keeps_gap_rows,
                               std::move(spans),
                               portable};
          },
          "separator"_a, "quote"_a, "decimal"_a, "thousands"_a, "lines"_a, "cut_at_first"_a, "fields"_a,
          "written_fields"_a, "ragged"_a, "doubts_quotes"_a, "header"_a, "order"_a, "escape"_a, "end_mark"_a,
          "keeps_gap_rows"_a, "spans"_a, "portable"_a)
      .def("find",
           [](const Dialect& self, const Bytes& text, size_t begin, size_t stop, bool is_final) {
             require(begin <= text.size(), "begin is out of range");
             FoundRows found;
             {
               const nb::gil_scoped_release released;
               found = find_rows(view(text), begin, stop, is_final, self);
             }
             return nb::make_tuple(to_numpy(std::move(found.starts)), found.end, found.lines,
                                   found.in_quotes);
           })
      .def("doubtful",
           [](const Dialect& self, const Bytes& text, size_t begin) {
             require(begin <= text.size(), "begin is out of range");
             FoundRows found;
             {
               const nb::gil_scoped_release released;
               found = find_rows(view(text), begin, text.size(), true, self, true);
             }
             return nb::make_tuple(to_numpy(std::move(found.gap_rows)),
                                   to_numpy(std::move(found.joined_rows)));
           })
      .def("widths",
           [](const Dialect& self, const Bytes& text, const Indices& starts, const Indices& limits) {
             check_rows(text, starts, limits);
             DelimitedStrip strip(view(text), starts.data(), limits.data(), starts.size(), self);
             std::vector<int64_t> widths(starts.size());
             for (size_t row = 0; row < widths.size(); ++row) widths[row] = int64_t(strip.width(row));
             return to_numpy(std::move(widths));
           })
      .def("cut", cut_pieces, "text"_a.noconvert(), "pieces"_a, "proof"_a)
      .def(
          "rows",
          [](const Dialect& self, const Bytes& text, const Indices& starts, const Indices& limits) {
            check_rows(text, starts, limits);
            return Rows{starts.size(), [&self, text, starts, limits] {
                          return std::make_unique<DelimitedStrip>(view(text), starts.data(), limits.data(),
                                                                  starts.size(), self);
                        }};
          },
          nb::keep_alive<0, 1>())
      .def("fields",
           [](const Dialect& self, const Bytes& text, const Indices& starts, const Indices& limits) {
             check_rows(text, starts, limits);
             DelimitedStrip strip(view(text), starts.data(), limits.data(), starts.size(), self);
             nb::list rows;
             for (size_t row = 0; row < starts.size(); ++row) {
               const auto [cells, problem] = strip.fields(row);
               nb::list fields;
               for (const Cell cell : cells) fields.append(to_str(cell));
               rows.append(nb::make_tuple(fields, problem == nullptr));
             }
             return rows;
           });
}

// The type's name, the values, a string's bytes, the validity, `first`, `step`, and a dictionary's indices.
using ArrowParts = std::tuple<std::string, Bytes, std::optional<Bytes>, std::optional<Bytes>, size_t, size_t,
                              std::optional<Bytes>>;

ArrowColumn arrow_column(const ArrowParts& parts, size_t count) {
  const auto& [type, values, bytes, validity, first, step, indices] = parts;
  const std::string_view names[] = {"", "float", "double", "int32", "int64", "string"};
  const size_t widths[] = {0, 4, 8, 4, 8, 4}, kind = size_t(std::find(names + 1, names + 6, type) - names);
  require(kind < 6, "unknown Arrow type");
  const size_t elements = count ? first + (count - 1) * step + 1 : 0;
  if (indices) {
    require(kind == ArrowColumn::kString && values.size() >= 4 && 4 * elements <= indices->size(),
            "bad dictionary");
  } else {
    require((elements + (count && kind == ArrowColumn::kString)) * widths[kind] <= values.size(),
            "too few values");
  }
  require(!validity || elements <= 8 * validity->size(), "too few validity bits");
  return {ArrowColumn::Type(kind),
          view(values).data(),
          bytes ? view(*bytes) : kEmptyCell,
          validity ? validity->data() : nullptr,
          first,
          step,
          indices ? view(*indices).data() : nullptr,
          indices ? values.size() / 4 - 1 : 0};
}

// A column of lists: its position, offsets, validity and `first`, and how many items its `ArrowParts` hold.
using ListParts = std::tuple<size_t, Bytes, std::optional<Bytes>, size_t, size_t>;

// The arrays hold `stored` rows, of which `picks` may choose some.
Rows arrow_rows(const std::vector<std::optional<ArrowParts>>& columns, size_t stored,
                const std::optional<Indices>& picks, const std::string& decimal, const std::string& thousands,
                bool portable, const std::vector<ListParts>& of_lists) {
  const NumberFormat format{only_byte(decimal), only_byte(thousands)};
  auto arrays = std::make_shared<std::vector<ArrowColumn>>();
  auto lists = std::make_shared<std::vector<ArrowLists>>(of_lists.size());
  arrays->resize(columns.size());
  for (size_t k = 0; k < of_lists.size(); ++k) {
    const auto& [column, offsets, validity, first, items] = of_lists[k];
    require(4 * (first + stored + 1) <= offsets.size(), "too few offsets");
    require(!validity || first + stored <= 8 * validity->size(), "too few validity bits");
    (*lists)[k] = {view(offsets).data(), {arrow_column(columns.at(column).value(), items)}, items};
    ArrowColumn& array = (*arrays)[column];
    array.validity = validity ? validity->data() : nullptr;
    array.first = first;
    array.lists = &(*lists)[k];
  }
  for (size_t k = 0; k < columns.size(); ++k)
    if (columns[k] && !(*arrays)[k].lists) (*arrays)[k] = arrow_column(*columns[k], stored);
  const size_t count = picks ? picks->size() : stored;
  const auto is_stored = [&](int64_t row) { return uint64_t(row) < stored; };
  require(!picks || std::all_of(picks->data(), picks->data() + count, is_stored), "a row is out of range");
  // `columns` and the lists are captured to keep the buffers alive.
  return {count, [columns, of_lists, lists, arrays, picks, count, format, portable] {
            return std::make_unique<ArrowStrip>(*arrays, picks ? picks->data() : nullptr, count, format,
                                                portable);
          }};
}

// None if the column holds a word.
nb::object column_numbers(const Rows& rows, size_t column, const Conventions& conventions) {
  bool has_words = false;
  auto numbers = computed<double>(rows.count, [&](double* out) {
    std::fill_n(out, rows.count, kNotANumber);
    const auto strip = rows.open();
    require(column < strip->columns, "no such column");
    ColumnReader reader(*strip, conventions);
    for (Faults faults; !has_words && strip->advance(faults);) {
      reader.read_numbers(column, {});
      for (size_t i = 0; i < strip->size; ++i) {
        const Kind kind = fits_float(reader.values[i]) ? kNumber : reader.look_closer(i);
        has_words |= kind == kWord;
        if (kind == kNumber || kind == kInfinite) out[strip->rows[i]] = reader.values[i];
      }
    }
  });
  return has_words ? nb::none() : nb::cast(numbers);
}

// One for each row, so that a row that cannot be split does not move the later ones.
nb::list column_texts(const Rows& rows, size_t column, const Conventions& conventions) {
  const auto strip = rows.open();
  require(column < strip->columns, "no such column");
  ColumnReader reader(*strip, conventions);
  nb::list texts;
  const nb::str gap("");
  for (size_t row = 0; row < rows.count; ++row) texts.append(gap);
  for (Faults faults; strip->advance(faults);) {
    reader.read_categories(column);
    for (size_t i = 0; i < strip->size; ++i) texts[strip->rows[i]] = to_str(reader.texts[i]);
  }
  return texts;
}

}  // namespace

void bind_inputs(nb::module_& module) {
  nb::class_<Rows>(module, "Rows")
      .def("__len__", [](const Rows& self) { return self.count; })
      .def("marks",
           [](const Rows& self) {
             const NumberFormat format = self.open()->format;
             return std::tuple(std::string(1, format.decimal),
                               std::string(!!format.thousands, format.thousands));
           })
      .def("numbers", column_numbers)
      .def("texts", column_texts);
  bind_delimited(module);
  bind_json(module);
  module.def("arrow_rows", arrow_rows, "columns"_a, "stored"_a, "picks"_a.none(), "decimal"_a, "thousands"_a,
             "portable"_a, "lists"_a = std::vector<ListParts>());
  module.def("is_marker", [](const std::string& text) { return is_marker(text); });
  module.def("parse_date",
             [](const std::string& text, const std::string& format) { return parse_date(text, format); });
  module.def("parse_number",
             [](const std::string& text, const std::string& decimal, const std::string& thousands) {
               return parse_formatted(text, {only_byte(decimal), only_byte(thousands)});
             });
}

}  // namespace rowfeed
