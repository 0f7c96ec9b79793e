"""The zip file that every function runs from."""

import os
import stat
import zipfile

from gpu_capacity.core.asset import RuntimeAsset


def test_it_is_the_same_file_and_readable_by_lambda_whatever_the_umask():
    first = RuntimeAsset()
    usual = os.umask(0o077)
    try:
        second = RuntimeAsset()
    finally:
        os.umask(usual)

    assert (second.hash, second.path.read_bytes()) == (first.hash, first.path.read_bytes())
    with zipfile.ZipFile(second.path) as archive:
        assert "gpu_capacity_runtime/buying/handlers.py" in archive.namelist()
        marks = {(stat.filemode(each.external_attr >> 16), each.date_time[0]) for each in archive.infolist()}
    assert marks == {("-rw-r--r--", 1980)}
