# What find_package(hip) loads.
get_filename_component(hip_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(hip_INCLUDE_DIR "${hip_ROOT_DIR}/include")
set(hip_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(hip_LIBRARIES hip::host hip::device)
set(hip_HIPCC_EXECUTABLE "${hip_ROOT_DIR}/bin/hipcc")
foreach(chipless_name INCLUDE_DIR INCLUDE_DIRS LIBRARIES HIPCC_EXECUTABLE)
    set(HIP_${chipless_name} "${hip_${chipless_name}}")
endforeach()
set(HIP_PLATFORM amd)

if(NOT TARGET hip::host)
    add_library(hip::amdhip64 SHARED IMPORTED)
    set_target_properties(hip::amdhip64 PROPERTIES
        IMPORTED_LOCATION "${hip_ROOT_DIR}/lib/libamdhip64.so"
        INTERFACE_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}"
        INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)
    add_library(hip::host INTERFACE IMPORTED)
    target_link_libraries(hip::host INTERFACE hip::amdhip64)
    # For C++ files with kernels, whose compiler must be hipcc.
    add_library(hip::device INTERFACE IMPORTED)
    target_link_libraries(hip::device INTERFACE hip::host)
    foreach(chipless_chip ${GPU_TARGETS} ${AMDGPU_TARGETS})
        target_compile_options(hip::device INTERFACE $<$<COMPILE_LANGUAGE:CXX>:--offload-arch=${chipless_chip}>)
    endforeach()
endif()
