import pytest

from benchmarks.faults.kinds import KINDS
from benchmarks.faults.run import run
from tests.servers import program


@pytest.mark.timeout(600)
def test_one_fault_of_every_kind_loses_nothing(tmp_path):
    for name in "java", "mvn", "kcat":
        program(name)
    report = run(tmp_path, len(KINDS), seed=0)
    assert set(report.faults) == set(KINDS)
    assert report.facts["Queries answered in full"] > 100
