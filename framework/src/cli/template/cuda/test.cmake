# Runs a pipeline on two events, and checks the numbers that it writes. ctest starts this.

if(BACKEND STREQUAL "cpu")
  set(pipeline cpu.toml)
  set(expected "1,1,1,1.0;1,1,1,2.0;1,1,2,2.0;1,1,2,3.0")
else()
  set(pipeline pipeline.toml)
  set(expected "1,1,1,2.5;1,1,1,5.0;1,1,2,5.0;1,1,2,7.5")
  execute_process(COMMAND "${BEAMFENCE}" devices OUTPUT_VARIABLE devices COMMAND_ERROR_IS_FATAL ANY)
  if(NOT devices MATCHES "Default back end: cuda")
    message("SKIPPED: this test needs a GPU.\n${devices}")
    return()
  endif()
endif()

execute_process(
  COMMAND "${BEAMFENCE}" run "${CMAKE_CURRENT_LIST_DIR}/${pipeline}" --backend ${BACKEND} -n 2 --force
          --set "process.plugins=${PLUGIN}" --set modules.ramp.length=2 --set outputs.values.file=${BACKEND}.csv
  COMMAND_ERROR_IS_FATAL ANY)
file(STRINGS ${BACKEND}.csv rows REGEX "^[0-9]")
if(NOT rows STREQUAL expected)
  message(FATAL_ERROR "${BACKEND}.csv has\n  ${rows}\nand not\n  ${expected}")
endif()
