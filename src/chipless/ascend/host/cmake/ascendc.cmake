# What a project in CANN's kernel-launch layout includes. bisheng builds the kernels, and the project's own compiler
# builds and links the rest.
get_filename_component(chipless_home "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
set_property(GLOBAL PROPERTY CHIPLESS_TOOLKIT "${chipless_home}")
include(GNUInstallDirs)

string(TOLOWER "${SOC_VERSION}" chipless_soc)
if(NOT chipless_soc MATCHES "^(ascend910b[1-4].*|ascend910_93..|)$")
    message(FATAL_ERROR "chipless: ${SOC_VERSION} is not modelled. Set SOC_VERSION to a 910B or an A3, such as Ascend910B3")
endif()
if(RUN_MODE STREQUAL "cpu")
    include("${CMAKE_CURRENT_LIST_DIR}/tikicpulibConfig.cmake")
endif()

if(NOT TARGET host_intf_pub)
    add_library(host_intf_pub INTERFACE)
    target_include_directories(host_intf_pub SYSTEM INTERFACE "${chipless_home}/include" "${chipless_home}/host_include")
    target_link_directories(host_intf_pub INTERFACE "${chipless_home}/lib64")
    target_compile_definitions(host_intf_pub INTERFACE _GLIBCXX_USE_CXX11_ABI=0)
    target_compile_options(host_intf_pub INTERFACE -fPIC $<$<COMPILE_LANGUAGE:CXX>:-std=c++17>)
endif()

# The flags of NAME_kernel_flags are read when the build is generated, since projects set them after the library.
function(chipless_compile_kernels name source object)
    get_property(home GLOBAL PROPERTY CHIPLESS_TOOLKIT)
    get_filename_component(source "${source}" ABSOLUTE)
    get_filename_component(folder "${object}" DIRECTORY)
    set(options "$<TARGET_PROPERTY:${name}_kernel_flags,INTERFACE_COMPILE_OPTIONS>")
    set(macros "$<TARGET_PROPERTY:${name}_kernel_flags,INTERFACE_COMPILE_DEFINITIONS>")
    set(folders "$<TARGET_PROPERTY:${name}_kernel_flags,INTERFACE_INCLUDE_DIRECTORIES>")
    set(listing "${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels/${ARGN}.d")
    set(dependencies)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
        set(dependencies DEPFILE "${listing}")
    endif()
    add_custom_command(OUTPUT "${object}"
        COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}" "${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels"
        COMMAND "${home}/bin/bisheng" -std=c++17 --cce-auto-sync -DCHIPLESS_LAUNCH_HAS_STATUS
            "--launch-headers=${CMAKE_BINARY_DIR}/include/${name}" "${options}"
            "$<$<BOOL:${macros}>:-D$<JOIN:${macros},;-D>>" "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>"
            -MD -MF "${listing}" -c -x asc "${source}" -o "${object}"
        DEPENDS "${source}" ${dependencies} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(ascendc_library name kind)
    get_property(home GLOBAL PROPERTY CHIPLESS_TOOLKIT)
    add_library(${name}_kernel_flags INTERFACE)
    set(objects)
    foreach(source ${ARGN})
        list(LENGTH objects number)
        list(APPEND objects "${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels/${number}.o")
        chipless_compile_kernels(${name} "${source}" "${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels/${number}.o" ${number})
    endforeach()
    string(TOUPPER ${kind} kind)
    add_library(${name} ${kind} ${objects})
    set(output "${CMAKE_BINARY_DIR}/lib")
    set_target_properties(${name} PROPERTIES
        LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY "${output}" LIBRARY_OUTPUT_DIRECTORY "${output}")
    target_include_directories(${name} SYSTEM
        INTERFACE "${CMAKE_BINARY_DIR}/include/${name}" "${home}/include" "${home}/host_include")
    target_link_directories(${name} PUBLIC "${home}/lib64")
    target_link_libraries(${name} PUBLIC ascendcl)
    target_link_options(${name} PUBLIC "LINKER:-rpath,${home}/lib64")
    install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(DIRECTORY "${CMAKE_BINARY_DIR}/include/" DESTINATION include)
endfunction()

# An object for aclrtBinaryLoadFromFile. As in CANN, the build writes it, and not the install.
function(ascendc_fatbin_library name source)
    if(ARGN)
        message(FATAL_ERROR "chipless: a binary holds the kernels of one file. Make an ascendc_fatbin_library of each")
    endif()
    add_library(${name}_kernel_flags INTERFACE)
    get_filename_component(object "${CMAKE_INSTALL_PREFIX}/fatbin/${name}/${name}.o" ABSOLUTE)
    chipless_compile_kernels(${name} "${source}" "${object}" 0)
    add_custom_target(${name}_fatbin_obj ALL DEPENDS "${object}")
endfunction()

function(ascendc_compile_options name scope)
    list(FIND ARGN -forward-options-to-host-compiler split)
    if(split GREATER_EQUAL 0)
        list(SUBLIST ARGN ${split} -1 for_host)
        list(REMOVE_AT for_host 0)
        target_compile_options(host_intf_pub INTERFACE ${for_host})
        list(SUBLIST ARGN 0 ${split} ARGN)
    endif()
    target_compile_options(${name}_kernel_flags INTERFACE ${ARGN})
endfunction()

function(ascendc_compile_definitions name scope)
    target_compile_definitions(${name}_kernel_flags INTERFACE ${ARGN})
endfunction()

function(ascendc_include_directories name scope)
    target_include_directories(${name}_kernel_flags INTERFACE ${ARGN})
endfunction()
