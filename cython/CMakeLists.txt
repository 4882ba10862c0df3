cmake_minimum_required(VERSION 3.21)
project(sqlirt LANGUAGES C)
include(CheckCCompilerFlag)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# With Python's limited API, one wheel serves every later Python. It costs 1.5 microseconds a call.
if(SKBUILD_SABI_VERSION)
  set(abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()

option(SQLIRT_CHECKED "Build with bounds checks and AddressSanitizer" OFF)
if(SQLIRT_CHECKED)
  set(bounds True)
  add_compile_options(-fsanitize=address -g1 -O0)
  add_link_options(-fsanitize=address)
else()
  set(bounds False)
  # The engine's kernels unroll over the dimensions, which only works if they really are inlined.
  set(unrolled "-DCYTHON_INLINE=inline __attribute__((always_inline))" -ffp-contract=fast)
endif()

# In a wheel the kernels share one copy of Cython's support code, which is most of a small kernel.
if(SKBUILD)
  set(shared --shared sqlirt._cython)
  add_custom_command(
    OUTPUT _cython.c COMMAND Python::Interpreter -m cython -3 --generate-shared=_cython.c)
  python_add_library(_cython MODULE _cython.c ${abi} WITH_SOABI)
  install(TARGETS _cython DESTINATION sqlirt)
endif()

# Builds `source` as the module sqlirt.<package>.<name>. Further arguments are compiler flags.
function(add_kernel source package name)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter -m cython -3 ${shared} --module-name sqlirt.${package}.${name}
            -X boundscheck=${bounds},wraparound=False,cdivision=True,initializedcheck=False
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.c --depfile
    DEPENDS ${source} DEPFILE ${name}.c.dep)
  python_add_library(${name} MODULE ${name}.c ${abi} WITH_SOABI)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/engine)
  target_compile_options(${name} PRIVATE -fno-math-errno ${ARGN})
  string(REPLACE . / folder ${package})
  install(TARGETS ${name} DESTINATION sqlirt/${folder})
endfunction()

# Reading votes
add_kernel(ingest/distinct.pyx ingest.kernels _distinct)
add_kernel(ingest/sorting.pyx ingest.kernels _sorting)
add_kernel(ingest/connectivity.pyx ingest.kernels _connectivity)
add_kernel(ingest/differences.pyx ingest.kernels _differences)

# Checking
add_kernel(checks/replicates.pyx checks.kernels _replicates -fopenmp-simd)

# Fitting
add_kernel(engine/items.pyx engine.kernels _items ${unrolled})
add_kernel(engine/gauge.pyx engine.kernels _gauge ${unrolled})
add_kernel(engine/history.pyx engine.kernels _history)
add_kernel(engine/diagnostics.pyx engine.kernels _diagnostics)
add_kernel(engine/occurrences.pyx engine.kernels _occurrences)

# In the passes, GCC vectorises a loop of unknown length only where asked: see passes/loops.h.
check_c_compiler_flag(-fvect-cost-model=very-cheap HAS_COST_MODEL)
set(passes ${unrolled} -fopenmp-simd $<$<BOOL:${HAS_COST_MODEL}>:-fvect-cost-model=very-cheap>)
add_kernel(engine/processor.pyx engine.kernels _processor)

# Each build of the passes takes half as long as all other kernels together. A wheel has them all.
option(SQLIRT_THIS_PROCESSOR "Build the passes only for the widest vectors that run here" OFF)
set(lanes 4)
if(SQLIRT_THIS_PROCESSOR)
  file(WRITE ${CMAKE_BINARY_DIR}/lanes.c
       "#include <passes/processor.h>\nint main(void) { return widest_lanes(); }\n")
  try_run(widest has_compiled ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/lanes.c
          CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${CMAKE_CURRENT_SOURCE_DIR}/engine)
  set(lanes ${widest})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(lanes 4 8 16)
endif()
if(4 IN_LIST lanes)
  add_kernel(engine/passes.pyx engine.kernels _passes_plain ${passes})
endif()
if(8 IN_LIST lanes)
  add_kernel(engine/passes.pyx engine.kernels _passes_avx2 ${passes} -mavx2 -mfma)
endif()
if(16 IN_LIST lanes)
  add_kernel(engine/passes.pyx engine.kernels _passes_avx512 ${passes} -mavx2 -mfma
             -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()
