# The load generator is a project of its own, so that it shares no codec with the server.
cmake_minimum_required(VERSION 3.22)
project(weir-load LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)

find_package(PkgConfig REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)

add_executable(weir-load load.c workloads.c)
target_compile_definitions(weir-load PRIVATE _GNU_SOURCE)
target_compile_options(weir-load PRIVATE -Wall -Wextra -Wshadow -Wformat=2)
target_include_directories(weir-load PRIVATE ${PROJECT_SOURCE_DIR}/../..)
target_link_libraries(weir-load PRIVATE PkgConfig::HIREDIS)
