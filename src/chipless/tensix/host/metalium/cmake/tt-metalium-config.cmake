# What find_package(TT-Metalium) loads under `chipless run`. The project's own compiler builds the program.
if(DEFINED ENV{CHIPLESS_PYTHON})
    execute_process(COMMAND "$ENV{CHIPLESS_PYTHON}" -P -m chipless.tensix.host.metalium.driver
        OUTPUT_VARIABLE chipless_parts OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE chipless_failed)
    if(chipless_failed)
        message(FATAL_ERROR "chipless: cannot build the stand-in for tt-metalium")
    endif()
    string(REPLACE "\n" ";" chipless_parts "${chipless_parts}")
    set(CHIPLESS_METALIUM "${chipless_parts}" CACHE INTERNAL "The stand-in's object, and then its header folders")
elseif(NOT CHIPLESS_METALIUM)
    message(FATAL_ERROR "chipless: configure this project under `chipless run`")
endif()

if(NOT TARGET TT::Metalium)
    list(GET CHIPLESS_METALIUM 0 chipless_client)
    list(SUBLIST CHIPLESS_METALIUM 1 -1 chipless_headers)
    add_library(TT::Metalium INTERFACE IMPORTED)
    target_link_libraries(TT::Metalium INTERFACE "${chipless_client}")
    target_include_directories(TT::Metalium INTERFACE ${chipless_headers})
    target_compile_features(TT::Metalium INTERFACE cxx_std_20)
    target_compile_definitions(TT::Metalium INTERFACE FMT_HEADER_ONLY)
    # A finding names the line of a host call from its return address.
    target_compile_options(TT::Metalium INTERFACE -g -fno-optimize-sibling-calls -Wno-narrowing)
endif()
