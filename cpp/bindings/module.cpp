#include <system_error>

#include "bindings/tables.hpp"

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  // Objects that a worker still holds at exit are no leak worth a message.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), error.what()).ptr());
    }
  });
  rowfeed::bind_arrays(module);
  rowfeed::bind_gzip(module);
  rowfeed::bind_packing(module);
  rowfeed::bind_pictures(module);
  rowfeed::bind_memory_file(module);
  rowfeed::bind_inputs(module);
  rowfeed::bind_sinks(module);
  rowfeed::bind_ops(module);
}
