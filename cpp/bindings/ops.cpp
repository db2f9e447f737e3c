// Adding columns to any rows: typed ones to work on, an index of keys, and columns set beside the others.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/tables.hpp"
#include "inputs/beside.hpp"
#include "inputs/constants.hpp"
#include "table/typed.hpp"

namespace rowfeed {
namespace {

using RequestParts = std::tuple<size_t, std::string, std::string>;

nb::tuple typed_columns(const Rows& rows, const std::vector<RequestParts>& requests,
                        const Conventions& conventions) {
  const std::string names[] = {"integer", "float", "time", "text", "spelled"};
  std::vector<TypedColumn> columns;
  for (const auto& [column, name, date_format] : requests) {
    const auto type = std::find(names, std::end(names), name) - names;
    require(type <= TypedColumn::kSpelled && date_format.empty() != (type == TypedColumn::kTime), "bad type");
    columns.push_back({column, TypedColumn::Type(type), date_format});
  }
  Faults faults;
  {
    const nb::gil_scoped_release released;
    faults = read_typed(*rows.open(), conventions, columns);
  }
  nb::list made;
  for (TypedColumn& column : columns) {
    nb::list buffers;
    buffers.append(to_numpy(std::move(column.validity)));
    if (column.type >= TypedColumn::kText) {
      buffers.append(to_numpy(std::move(column.offsets)));
      buffers.append(to_numpy(std::move(column.bytes)));
    } else if (column.type == TypedColumn::kFloat) {
      buffers.append(to_numpy(std::move(column.floats)));
    } else {
      buffers.append(to_numpy(std::move(column.integers)));
    }
    made.append(nb::make_tuple(names[column.type], buffers));
  }
  return nb::make_tuple(made, to_list(std::move(faults)));
}

std::unique_ptr<ArrowStrip> open_arrow(const Rows& rows) {
  std::unique_ptr<Strip> strip = rows.open();
  require(dynamic_cast<ArrowStrip*>(strip.get()), "expected rows of Arrow arrays");
  return std::unique_ptr<ArrowStrip>(static_cast<ArrowStrip*>(strip.release()));
}

// Each row's cells as one text, which is empty if any of them is. Numbers are spelled, so 3 is 3.0.
template <class Take>
void for_keys(const Rows& rows, Take take) {
  const auto strip = open_arrow(rows);
  require(strip->columns > 0, "a key needs a column");
  Cell keys[kStripRows], next[kStripRows];
  for (Faults faults; strip->advance(faults);) {
    strip->cells(0, keys);
    for (size_t column = 1; column < strip->columns; ++column) {
      strip->cells(column, next);
      for (size_t i = 0; i < strip->size; ++i) {
        const size_t size = keys[i].size() + 1 + next[i].size();
        char* joined = strip->scratch.reserve(size);
        *std::copy(keys[i].begin(), keys[i].end(), joined) = '\xff';  // which UTF-8 never has
        std::copy(next[i].begin(), next[i].end(), joined + size - next[i].size());
        keys[i] = keys[i].empty() || next[i].empty() ? kEmptyCell : Cell(joined, size);
      }
    }
    take(keys, strip->rows[0], strip->size);
  }
}

struct KeyIndex {
  Dictionary keys;
  std::vector<int64_t> rows = {-1};  // by each key's number, plus one

  explicit KeyIndex(const Rows& table) {
    keys.reserve(table.count);
    for_keys(table, [&](const Cell* cells, size_t first, size_t count) {
      for (size_t i = 0; i < count; ++i)
        if (!cells[i].empty() && size_t(keys.find_or_add(cells[i])) + 1 == rows.size())
          rows.push_back(int64_t(first + i));
    });
  }

  Result<int64_t> find(const Rows& wanted) const {
    return computed<int64_t>(wanted.count, [&](int64_t* out) {
      for_keys(wanted, [&](const Cell* cells, size_t first, size_t count) {
        int32_t numbers[kStripRows];
        keys.find_all(cells, count, numbers);
        for (size_t i = 0; i < count; ++i) out[first + i] = rows[size_t(numbers[i] + 1)];
      });
    });
  }
};

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("typed_columns", typed_columns);
  module.def(
      "beside",
      [](const Rows& rows, const Rows& added, std::vector<size_t> places) {
        require(rows.count == added.count && open_arrow(added)->columns == places.size(), "wrong shape");
        return Rows{rows.count, [&rows, &added, places] {
                      return std::make_unique<StripBeside>(rows.open(), open_arrow(added), places);
                    }};
      },
      nb::keep_alive<0, 1>(), nb::keep_alive<0, 2>());
  module.def(
      "with_constants",
      [](const Rows& rows, const std::vector<std::string>& texts) {
        return Rows{rows.count,
                    [&rows, texts] { return std::make_unique<StripWithConstants>(rows.open(), texts); }};
      },
      nb::keep_alive<0, 1>());
  nb::class_<KeyIndex>(module, "KeyIndex")
      .def(nb::init<const Rows&>(), Released())
      .def("find", &KeyIndex::find);
}

}  // namespace rowfeed
