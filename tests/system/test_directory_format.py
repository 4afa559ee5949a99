"""The data directories that earlier versions wrote still open."""

import ast
import shutil
from typing import Any

from data_directory import copy_of, run_offline
from harness import Group, Node, Servers, differences, snapshot
from harness.storage import figure, take_checkpoint
from test_rdb import FORMATS, FUTURE_MS, assert_notes_take_effect


def open_kept(servers: Servers, name: str) -> tuple[Node, Any]:
    """A node that has started on a sound copy of the directory, and what it must hold."""
    node, _ = copy_of(servers, FORMATS / name / "weir-data")
    status, report = run_offline("--check", node)
    assert status == 0, report
    node.start()
    return node, ast.literal_eval((FORMATS / name / "contents.txt").read_text())


def test_a_directory_of_version_1_gives_its_data(servers: Servers) -> None:
    node, expected = open_kept(servers, "directory-1")
    assert not differences(expected, snapshot(node))
    take_checkpoint(node)
    node.restart()
    assert not differences(expected, snapshot(node))
    assert_notes_take_effect(node)


def test_block_files_of_version_2_give_their_data(servers: Servers) -> None:
    """Columns with and without zstd, zstd alone, and a plain block that starts as columns do."""
    node, expected = open_kept(servers, "directory-2")
    assert not differences(expected, snapshot(node))
    assert figure(node, "blocks_read") == 5


def test_a_member_directory_of_version_1_gives_its_promises_and_data(servers: Servers) -> None:
    kept = FORMATS / "member-1"
    expected = ast.literal_eval((kept / "contents.txt").read_text())
    group = Group(servers)
    node = group.nodes[0]
    shutil.copytree(kept / "weir-data", node.storage)
    status, report = run_offline("--check", node)
    assert (status, '"weir": a voter in epoch 2' in report) == (0, True), report
    node.start("--members-moved", "yes")
    state = node.info("replication")
    assert (state["group_standing"], state["group_epoch"]) == ("voter", "2")
    assert node.call("QUORUM", "TAKEOVER", "ACCEPT-DATA-LOSS") == "OK"
    assert not differences(expected, snapshot(group.primary()))


def test_a_directory_with_every_type_and_reused_segments_gives_its_data(servers: Servers) -> None:
    node, expected = open_kept(servers, "directory-1-types")
    assert not differences(expected, snapshot(node))
    for key in ("checkpoint:jobs", "log:jobs"):
        policy = node.call("XGROUP", "CONFIG", key, "workers")
        assert policy[1::2] == [30000, b"1.5", 600000, 5, b"dead", 0]
        assert node.call("XQUEUEINFO", key)[1:10:2] == [1, FUTURE_MS, 604800000, 100000, 1]
        assert node.call("XSCHEDULED", key)[0][1:] == [FUTURE_MS, [b"task", b"remind"]]
