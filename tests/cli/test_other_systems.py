"""What Windows, and installs without a checkout, ask of the command."""

import os
import subprocess
import sys

import pytest
from files_kit import save

from varlide.errors import VarlideError, import_extra


def python(*arguments, cwd=None, **variables):
    inherited = {
        name: value for name, value in os.environ.items() if "SPIN" not in name and "WAIT" not in name
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, check=True).stdout


def test_assess_expands_wildcards_and_prints_any_name_in_a_legacy_code_page(tmp_path):
    save(tmp_path / "夜.png")
    printed = python("-m", "varlide", "assess", "*.png", cwd=tmp_path, PYTHONIOENCODING="cp1252")
    assert printed.strip().endswith(rb"\u591c.png")


@pytest.mark.parametrize(("chosen", "spins"), [({}, b"1000"), ({"OMP_WAIT_POLICY": "active"}, b"None")])
def test_the_wait_policy_is_set_before_torch_loads_unless_the_user_chose_one(chosen, spins):
    code = """
import os, sys
from varlide.cli import main
main.run = lambda arguments: print("torch" in sys.modules, os.environ.get("GOMP_SPINCOUNT"))
main.main()
"""
    assert python("-c", code, **chosen).split() == [b"False", spins]


@pytest.mark.parametrize("chosen", [{}, {"MKL_DOMAIN_NUM_THREADS": "MKL_DOMAIN_FFT=2"}])
def test_fourier_transforms_get_one_thread_unless_the_user_chose(chosen):
    code = """
import os
from varlide.cli.process import prepare_process
prepare_process()
print(os.environ["MKL_DOMAIN_NUM_THREADS"])
"""
    assert python("-c", code, **chosen).strip() == (b"MKL_DOMAIN_FFT=2" if chosen else b"MKL_DOMAIN_FFT=1")


@pytest.mark.parametrize(
    ("pip", "command"),
    [(True, '"/my tools/python" -m pip install'), (None, 'uv pip install --python "/my tools/python"')],
)
def test_a_missing_extra_names_a_command_for_this_very_install(monkeypatch, pip, command):
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: pip)
    with pytest.raises(VarlideError) as caught:
        import_extra("no_such_module", "raw")
    assert str(caught.value) == f'no_such_module is not installed: run {command} "varlide[raw]"'
