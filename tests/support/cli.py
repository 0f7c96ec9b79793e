"""Run the real command line in this process."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass

from gpu_capacity_cli.main import main

PROGRAM = (sys.executable, "-c", "from gpu_capacity_cli.main import main; main()")
"""The same, in a process of its own."""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    code = 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.getvalue(), err.getvalue())
