import pytest

from recordcache.cli import main
from tests.pipelines.test_cases import CASES, check, prepare
from tests.runners.servers import require_isolation, tool


@pytest.mark.parametrize("case", [case for case in CASES if case.parent.name == "parity"], ids=lambda case: case.name)
def test_parity(case, tmp_path, capsys):
    require_isolation()
    spec, args = prepare(case, tmp_path)
    status = main([*args, "--runner-config=prism", f"--prism_location={tool('prism')}/prism", "--unit-bytes=2000"])
    check(case, spec, tmp_path, status, capsys.readouterr().err)
