cmake_minimum_required(VERSION 3.26)
project(rowfeed_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
add_compile_options(-O1 -gline-tables-only -ffp-contract=off -D_GLIBCXX_ASSERTIONS)
add_compile_options(${sanitizers} -fno-sanitize-recover=all)
# Comparisons are not traced, since most of them are the sanitizers' own.
add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
add_link_options(${sanitizers} -fsanitize=fuzzer)
include_directories(../cpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpp/bindings/")
add_library(core STATIC ${sources})

file(GLOB harnesses CONFIGURE_DEPENDS *.cpp)
foreach(harness ${harnesses})
  get_filename_component(name ${harness} NAME_WE)
  add_executable(${name} ${harness})
  target_link_libraries(${name} core z)
endforeach()
