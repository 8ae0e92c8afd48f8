cmake_minimum_required(VERSION 3.23)
project(existing LANGUAGES CXX)

find_program(BEAMFENCE beamfence REQUIRED)
execute_process(COMMAND "${BEAMFENCE}" sdk "${CMAKE_BINARY_DIR}/beamfence" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/beamfence/beamfence.cmake")
beamfence_enable_cuda()

add_subdirectory(reco)

beamfence_add_plugin(glue glue.cpp)
target_link_libraries(glue PRIVATE reco::fit calibration)
beamfence_record(glue geometry reco::fit calibration)
