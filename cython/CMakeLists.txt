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

file(GLOB_RECURSE includes CONFIGURE_DEPENDS *.pxi *.h)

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
  string(REPLACE . / folder ${package})
  install(TARGETS ${name} DESTINATION sqlirt/${folder})
endfunction()

# Preparing votes
add_kernel(distinct.pyx prepare _distinct)
add_kernel(sorting.pyx prepare _sorting)
add_kernel(linking.pyx prepare _linking)

# The engine's kernels unroll over the dimensions, which only works if they really are inlined.
set(unrolled "-DCYTHON_INLINE=inline __attribute__((always_inline))" -ffp-contract=fast)
add_kernel(items.pyx engine.kernels _items ${unrolled})
add_kernel(gauge.pyx engine.kernels _gauge ${unrolled})
add_kernel(diagnostics.pyx engine.kernels _diagnostics)
add_kernel(passes.pyx engine.kernels _passes_plain ${unrolled})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_kernel(passes.pyx engine.kernels _passes_avx2 ${unrolled} -mavx2 -mfma)
  add_kernel(passes.pyx engine.kernels _passes_avx512 ${unrolled} -mavx2 -mfma
             -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()
