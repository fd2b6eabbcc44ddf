message(FATAL_ERROR "chipless: there is no stand-in for the maker's CPU debugger. Build for the NPU, with RUN_MODE=npu")
