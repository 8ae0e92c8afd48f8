cmake_minimum_required(VERSION 3.23)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo")
project({{name}} LANGUAGES CXX)

# The headers and the commands below come from the program that will load the plug-in.
find_program(BEAMFENCE beamfence REQUIRED)
execute_process(COMMAND "${BEAMFENCE}" sdk "${CMAKE_BINARY_DIR}/beamfence" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/beamfence/beamfence.cmake")
beamfence_enable_cuda()

beamfence_add_plugin(plugin src/plugin.cpp src/scale.cu)
set_target_properties(plugin PROPERTIES OUTPUT_NAME {{name}})

enable_testing()
foreach(backend cpu cuda)
  add_test(NAME ${backend}
           COMMAND "${CMAKE_COMMAND}" "-DBEAMFENCE=${BEAMFENCE}" "-DPLUGIN=$<TARGET_FILE_NAME:plugin>"
                   -DBACKEND=${backend} -P "${PROJECT_SOURCE_DIR}/test.cmake"
           WORKING_DIRECTORY "$<TARGET_FILE_DIR:plugin>")
endforeach()
set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
