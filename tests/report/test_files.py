import os
from concurrent.futures import ThreadPoolExecutor

import chipless


def test_saving_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "real.json").write_text("old")
    (tmp_path / "latest.json").symlink_to("real.json")
    chipless.Report(printed=["new"]).save(tmp_path / "latest.json")
    assert (tmp_path / "latest.json").is_symlink()
    assert chipless.Report.load(tmp_path / "real.json").printed == ["new"]


def test_a_report_passes_through_a_pipe_which_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(chipless.Report.load, pipe)
        chipless.Report(printed=["hello"]).save(pipe)
    assert reading.result().printed == ["hello"]
    assert pipe.is_fifo()
