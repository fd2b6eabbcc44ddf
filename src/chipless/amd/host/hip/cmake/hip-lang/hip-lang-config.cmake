# CMake's language HIP loads this, and links the target into everything that has HIP sources.
include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip::host)
