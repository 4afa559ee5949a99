# Installs the systemd unit and the sample configuration. This runs at install time, because
# `cmake --install --prefix` and CPack choose the prefix that the unit has to name only then.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
if(prefix STREQUAL "/usr" OR prefix STREQUAL "/")
  set(config_directory /etc/weir)
else()
  set(config_directory "${prefix}/etc/weir")
endif()

set(unit "${prefix}/lib/systemd/system/weir.service")
message(STATUS "Installing: $ENV{DESTDIR}${unit}")
configure_file("${deploy}/weir.service.in" "$ENV{DESTDIR}${unit}" @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")

if(EXISTS "$ENV{DESTDIR}${config_directory}/weir.conf")
  message(STATUS "Keeping: $ENV{DESTDIR}${config_directory}/weir.conf")
else()
  file(INSTALL "${deploy}/weir.conf" DESTINATION "${config_directory}" TYPE FILE)
endif()
