"""What the commands' flags have in common."""

import tomllib

import pytest

from tests.support.cli import run
from tests.support.files import EXAMPLE, ROOT, write


def test_version_prints_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    result = run("--version")

    assert (result.code, result.out, result.err) == (0, f"gpu-capacity {version}\n", "")


@pytest.mark.parametrize(
    "command",
    [
        "pause --name",
        "pause --region",
        "pause --profile",
        "doctor --region",
        "doctor --organization --member-role",
        "advise --instance-type g6e.xlarge --days 1 --region",
        "advise --instance-type g6e.xlarge --days 1 --as-of",
        "find --instance-type p5.48xlarge --count 1 --days 1 --region",
        "rehearse --start",
    ],
)
def test_a_flag_left_empty_by_an_unset_variable_does_not_mean_the_default(tmp_path, monkeypatch, command):
    monkeypatch.chdir(write(tmp_path, EXAMPLE.read_text()).parent)

    result = run(*command.split(), "")

    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"{command.split()[-1]}: is empty")


@pytest.mark.parametrize("manifest", ["[]", '{"artifacts": {"a": 1}}', '{"artifacts": {"a": {}}}', "<html>"])
def test_an_app_folder_with_another_tools_manifest_is_refused(tmp_path, manifest):
    write(tmp_path, manifest, "manifest.json")

    result = run("check", "--app", tmp_path)

    assert result.code == 2
    assert "is not a synthesized CDK app" in result.err
