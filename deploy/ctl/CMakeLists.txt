pkg_check_modules(CTL_LIBRARIES REQUIRED IMPORTED_TARGET hiredis libcjson)

# From the server's library it takes buffers, notes and the RDB checksum, and no RESP: a checker must
# not share a codec with what it checks.
file(GLOB_RECURSE ctl_sources CONFIGURE_DEPENDS *.c)
add_executable(weirctl ${ctl_sources})
target_link_libraries(weirctl PRIVATE weir PkgConfig::CTL_LIBRARIES)
set_target_properties(weirctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
