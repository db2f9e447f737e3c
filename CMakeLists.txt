cmake_minimum_required(VERSION 3.26)
project(rowfeed LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
option(ROWFEED_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_STATIC
  cpp/bindings/arrays.cpp
  cpp/bindings/gzip.cpp
  cpp/bindings/inputs.cpp
  cpp/bindings/json.cpp
  cpp/bindings/memory_file.cpp
  cpp/bindings/module.cpp
  cpp/bindings/ops.cpp
  cpp/bindings/packing.cpp
  cpp/bindings/pictures.cpp
  cpp/bindings/sinks.cpp
  cpp/gzip/codes.cpp
  cpp/gzip/inflate.cpp
  cpp/inputs/arrow.cpp
  cpp/inputs/cutting.cpp
  cpp/inputs/delimited.cpp
  cpp/inputs/json/document.cpp
  cpp/inputs/json/shape.cpp
  cpp/inputs/json/strip.cpp
  cpp/inputs/json/tokens.cpp
  cpp/inputs/levels.cpp
  cpp/inputs/snappy.cpp
  cpp/lists/items.cpp
  cpp/lists/written.cpp
  cpp/order.cpp
  cpp/packing.cpp
  cpp/ranges.cpp
  cpp/resample.cpp
  cpp/rows.cpp
  cpp/table/counter.cpp
  cpp/table/encoder.cpp
  cpp/table/lookup/aliases.cpp
  cpp/table/lookup/dictionary.cpp
  cpp/table/reader.cpp
  cpp/table/summary.cpp
  cpp/table/typed.cpp
  cpp/values/amounts.cpp
  cpp/values/avx2_fields.cpp
  cpp/values/avx2_numbers.cpp
  cpp/values/dates.cpp
  cpp/values/kernels.cpp
  cpp/values/numbers.cpp
  cpp/values/unicode.cpp
)
target_include_directories(_core PRIVATE cpp)

if(NOT MSVC)
  # A fused multiply-add would make results depend on the processor.
  target_compile_options(_core PRIVATE -Wall -Wextra -ffp-contract=off)
endif()
if(ROWFEED_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -g)
  target_link_options(_core PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _core LIBRARY DESTINATION rowfeed)
