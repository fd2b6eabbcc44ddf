import numpy as np

import chipless

SOURCE = """void bump(__ubuf__ float* tile) { vadds(tile, tile, 1.0f, 1, 1, 1, 8, 8); }
__global__ [aicore] void kernel(__gm__ float* x) {
    __ubuf__ float* tile = (__ubuf__ float*)256;
    copy_gm_to_ubuf(tile, x + get_block_idx() * 64, 0, 1, 8, 0, 0);
    for (int i = 0; i < 3; ++i) {
        pipe_barrier(PIPE_ALL);
        bump(tile);
    }
}
"""


def test_a_watch_keeps_what_its_line_wrote_on_each_core_and_pass(build, tmp_path):
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    report = build(SOURCE).launch(x, blocks=2, watch=["kernel.cpp:7", "kernel.cpp:4", "kernel.cpp:6"])
    report.save(tmp_path / "report.json")
    for watched in (report.watched, chipless.Report.load(tmp_path / "report.json").watched):
        seen = {(write.core, write.pass_number): write.values.tolist() for write in watched["kernel.cpp:7"]}
        assert seen == {(f"block {b} vector", n): (x[b] + n + 1).tolist() for b in range(2) for n in range(3)}
        assert [(write.memory, write.address) for write in watched["kernel.cpp:4"]] == [("UB", 256)] * 2
        assert watched["kernel.cpp:6"] == []
    assert "block 1 vector, pass 2: 64 float32 at UB 0x100: [ 67." in str(report)
