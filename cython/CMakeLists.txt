cmake_minimum_required(VERSION 3.21)
project(sqlirt LANGUAGES C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

option(SQLIRT_CHECKED "Build with bounds checks and AddressSanitizer" OFF)
if(SQLIRT_CHECKED)
  set(bounds True)
  add_compile_options(-fsanitize=address -g -O1)
  add_link_options(-fsanitize=address)
else()
  set(bounds False)
endif()

file(GLOB includes CONFIGURE_DEPENDS *.pxi *.h)

# Builds `source` as the module sqlirt.<package>.<name>. Further arguments are compiler flags.
function(add_kernel source package name)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter -m cython -3 --module-name sqlirt.${package}.${name}
            -X boundscheck=${bounds},wraparound=False,cdivision=True,initializedcheck=False
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.c
    DEPENDS ${source} ${includes})
  python_add_library(${name} MODULE ${name}.c WITH_SOABI)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -fno-math-errno ${ARGN})
  install(TARGETS ${name} DESTINATION sqlirt/${package})
endfunction()

# Preparing votes
add_kernel(distinct.pyx prepare _distinct)
add_kernel(sorting.pyx prepare _sorting)
add_kernel(linking.pyx prepare _linking)

# The engine
