"""Programs that were written against a release still run."""

import shutil
import sys

from conftest import ROOT, command


def test_the_program_of_each_release_runs(folder):
    programs = sorted(ROOT.glob("tests/compatibility/*/program.py"))
    assert programs
    for program in programs:
        shutil.copytree(program.parent, folder, dirs_exist_ok=True)
        command("program.py", program=sys.executable)
