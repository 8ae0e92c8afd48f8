# Builds plug-ins for beamfence. `beamfence sdk` wrote this file, and rewrites it when beamfence changes.
# The manual's page "Building plug-ins" describes its commands.

include_guard(GLOBAL)
cmake_policy(VERSION 3.23...3.31)
enable_language(CXX)

find_program(BEAMFENCE beamfence REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${BEAMFENCE}")

# enable_language(CUDA), with nvcc from the usual places or from PyPI, for all GPUs unless some are named.
macro(beamfence_enable_cuda)
  if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
                 PATHS /usr/local/cuda PATH_SUFFIXES bin)
    if(NOT CMAKE_CUDA_COMPILER)
      message(FATAL_ERROR "nvcc, the CUDA compiler, was not found. Install the CUDA toolkit 12.2 or later, "
                          "and set CUDA_HOME to it. No GPU is needed to build.")
    endif()
  endif()
  _beamfence_find_runtime()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
    set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
endmacro()

# PyPI's nvcc looks for its runtime in lib64, but has it in lib.
function(_beamfence_find_runtime)
  set(nvcc "${CMAKE_CUDA_COMPILER}")
  if(NOT nvcc)
    set(nvcc "$ENV{CUDACXX}")
  endif()
  get_filename_component(toolkit "${nvcc}/../.." ABSOLUTE)
  if(EXISTS "${toolkit}/lib/libcudart_static.a" AND NOT EXISTS "${toolkit}/lib64")
    # CMake links a program to learn where the compiler's libraries are, and remembers what it saw.
    set(ENV{LIBRARIES} "\"-L${toolkit}/lib\" $ENV{LIBRARIES}")
  endif()
endfunction()

# A library for `process.plugins`. If it has a CUDA source, it is recorded.
function(beamfence_add_plugin target)
  add_library(${target} MODULE ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include")
  target_compile_features(${target} PRIVATE cxx_std_17)
  _beamfence_has_cuda_source(${target} has_cuda)
  if(has_cuda)
    target_compile_features(${target} PRIVATE cuda_std_17)
    beamfence_record(${target})
  endif()
endfunction()

# Gives the targets' kernels replay entries, and leads the CUDA calls of shared libraries to beamfence.
# Outside beamfence, the targets work as before.
function(beamfence_record)
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "beamfence_record needs the language CUDA: call beamfence_enable_cuda() first.")
  endif()
  foreach(name IN LISTS ARGN)
    get_target_property(target ${name} ALIASED_TARGET)
    if(NOT target)
      set(target ${name})
    endif()
    get_target_property(type ${target} TYPE)
    get_target_property(is_imported ${target} IMPORTED)
    if(is_imported OR NOT type MATCHES "^(STATIC|OBJECT|SHARED|MODULE)_LIBRARY$")
      message(FATAL_ERROR "beamfence_record takes libraries that this project compiles, and ${name} is none.")
    endif()
    get_target_property(is_recorded ${target} _BEAMFENCE_RECORDED)
    if(is_recorded)
      continue()
    endif()
    # This takes the place of a launcher such as ccache, which could not see the entries being added.
    set_target_properties(${target} PROPERTIES _BEAMFENCE_RECORDED ON POSITION_INDEPENDENT_CODE ON
                                               CUDA_COMPILER_LAUNCHER "${BEAMFENCE};nvcc")
    if(type MATCHES "SHARED|MODULE")
      _beamfence_wrap_runtime(${target})
    endif()
  endforeach()
endfunction()

# It links no target of ours, which the project would then have to install and export with its own.
function(_beamfence_wrap_runtime target)
  set(sdk "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  if(NOT TARGET beamfence_cuda)
    add_library(beamfence_cuda OBJECT "${sdk}/beamfence_cuda.cpp")
    target_compile_features(beamfence_cuda PRIVATE cxx_std_17)
    target_compile_options(beamfence_cuda PRIVATE -O2 -w -ffunction-sections -fdata-sections)
    target_include_directories(beamfence_cuda SYSTEM PRIVATE "${sdk}/include" ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    set_target_properties(beamfence_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:beamfence_cuda>)
  target_include_directories(${target} SYSTEM PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")

  # With a CUDA source, CMake links the runtime that CUDA_RUNTIME_LIBRARY asks for.
  _beamfence_has_cuda_source(${target} has_cuda)
  if(NOT has_cuda)
    file(CONFIGURE OUTPUT "${sdk}/empty.cu" CONTENT "")
    target_sources(${target} PRIVATE "${sdk}/empty.cu")
  endif()

  file(STRINGS "${sdk}/link.options" options)
  list(TRANSFORM options PREPEND "LINKER:")
  target_link_options(${target} PRIVATE "$<HOST_LINK:${options}>")
endfunction()

function(_beamfence_has_cuda_source target answer)
  set(${answer} OFF PARENT_SCOPE)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_source_file_property(language "${source}" TARGET_DIRECTORY ${target} LANGUAGE)
    if(source MATCHES "\\.cu$" OR language STREQUAL "CUDA")
      set(${answer} ON PARENT_SCOPE)
    endif()
  endforeach()
endfunction()
