"""Jobs that the host does not wait for, the rocket driver, and the board's device nodes."""

import ctypes.util
import sys

import pytest
from rknpu.handwritten import rules

import chipless
from chipless.cli.main import main


@pytest.mark.parametrize(
    ("way", "rule", "told"),
    [
        ("async", None, ""),
        ("async: select", None, ""),
        ("async: commands read", None, ""),
        ("async: next on core 0", None, ""),
        ("async: no wait", "host-race", "poll its fence_fd"),
        ("async: input changed", "host-race", "while submit 1 on core 0 may still be reading it"),
        ("async: commands changed", "host-race", "task 1: its commands"),
        ("async: destroyed early", "use-after-free", "MEM_DESTROY frees buffer 3 (at 0x"),
        ("async: next on core 1", "stream-race", "does not wait for a fence of its own"),
        ("async: next on any core", "stream-race", "submit 2 on core 1"),
        ("two buffers", "chain-buffer", "task 0: PC_BASE_ADDRESS"),
        ("rocket", None, ""),
        ("rocket: input closed", None, ""),
        ("rocket: small output", "past-size", "16 bytes past the 16 asked for"),
        ("rocket: no FINI_BO", "cache-sync", "FINI_BO"),
        ("rocket: no PREP_BO", "host-race", "PREP_BO"),
        ("rocket: unlisted output", "host-race", "out_bo_handles"),
        ("rocket: input changed", "host-race", "task 0: DPU_RDMA_SRC_BASE_ADDR"),
        ("rocket: unlisted input closed", "use-after-free", "GEM_CLOSE frees"),
    ],
)
def test_a_job_is_unfinished_until_the_host_waits_for_it(client, capfd, tmp_path, way, rule, told):
    assert main(["rknpu", "exec", "--strict", "--report", str(tmp_path / "r.json"), "--", *client, way]) == bool(rule)
    out, err = capfd.readouterr()
    assert (out, rules(chipless.Report.load(tmp_path / "r.json"))) == ("last is 27\n", [rule] * bool(rule))
    assert told in err


def test_tasks_may_rewrite_the_commands_of_a_loop(client, capfd, tmp_path):
    assert main(["rknpu", "exec", "--strict", "--save", str(tmp_path), "--", *client, "turns"]) == 0
    assert capfd.readouterr().out == "0, 27 and 37\n"
    assert main(["rknpu", "lint", "--strict", str(tmp_path / "submit-0001.dump")]) == 0
    for way, told in (("turns: astray", "task 2: DPU_DST_BASE_ADDR"), ("turns: too soon", "the next task's commands")):
        assert main(["rknpu", "exec", "--", *client, way]) == 1
        assert told in capfd.readouterr().err


def test_a_bad_pointer_in_a_job_fails_the_call_and_not_the_program(client, capfd):
    assert main(["rknpu", "exec", "--", *client, "rocket: bad pointer"]) == 3
    assert capfd.readouterr().out == "errno 14\n"


def test_every_node_is_found_and_none_can_be_made(capfd):
    script = """if True:
        import os, stat
        for path in ("/dev/dri/card7", "/dev/dri/renderD129", "/dev/accel/accel0"):
            for status in (os.stat(path), os.lstat(path), os.fstat(os.open(path, os.O_RDWR))):
                assert stat.S_ISCHR(status.st_mode) and os.access(path, os.R_OK | os.W_OK)
            print(os.major(status.st_rdev), os.minor(status.st_rdev))
        print(*sorted(os.listdir("/dev/dri")), os.path.exists("/dev/accel/accel1"))
        for change in (os.mknod, os.remove):
            try:
                change("/dev/dri/absent/node")
            except OSError as error:
                print(error.strerror)
    """
    assert main(["rknpu", "exec", "--", sys.executable, "-S", "-c", script]) == 0
    listed, refused = "card0 card1 renderD128 renderD129 False", "Operation not permitted"
    assert capfd.readouterr().out.splitlines() == ["226 7", "226 129", "261 0", listed, refused, refused]


@pytest.mark.skipif(not ctypes.util.find_library("drm"), reason="libdrm is not installed")
def test_libdrm_finds_the_npu_by_name_by_bus_and_in_its_list(capfd):
    script = """if True:
        import ctypes, os
        os.stat("/dev/dri/card15")  # Otherwise libdrm, as root, would create it.
        drm, devices = ctypes.CDLL("libdrm.so.2"), (ctypes.c_void_p * 4)()
        files = drm.drmOpen(b"rknpu", None), drm.drmOpen(None, b"fdab0000.npu"), drm.drmOpenWithType(b"rknpu", None, 2)
        print([drm.drmGetNodeTypeFromFd(each) for each in files], drm.drmOpen(b"other", None))
        print(drm.drmGetDevices2(0, devices, 4))
    """
    assert main(["rknpu", "exec", "--strict", "--", sys.executable, "-S", "-c", script]) == 0
    assert capfd.readouterr().out == "[0, 0, 2] -1\n1\n"
