"""The data directories that earlier versions wrote still open."""

import ast

from data_directory import copy_of, run_offline
from harness import Servers, differences, snapshot
from harness.storage import take_checkpoint
from test_rdb import FORMATS, assert_notes_take_effect


def test_a_directory_of_version_1_gives_its_data(servers: Servers) -> None:
    kept = FORMATS / "directory-1"
    expected = ast.literal_eval((kept / "contents.txt").read_text())
    node, _ = copy_of(servers, kept / "weir-data")
    status, report = run_offline("--check", node)
    assert status == 0, report
    node.start()
    assert not differences(expected, snapshot(node))
    take_checkpoint(node)
    node.restart()
    assert not differences(expected, snapshot(node))
    assert_notes_take_effect(node)
