"""Mistakes with the ledger that `./run lint` must refuse."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEAD = """import sqlalchemy as sa
from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
def use(db: Session, run: RunRow, capsule: CapsuleRow, config: ConfigRow) -> None:
"""
RIGHT_AND_WRONG = [
    ('db.update(CapsuleRow, "a", status="stale")', 'db.update(CapsuleRow, "a", statsu="stale")'),
    ('db.update(CapsuleRow, "a", status="error")', 'db.update(CapsuleRow, "a", status=42)'),
    ('db.insert(CapsuleRow, status="active")', 'db.insert(CapsuleRow, status="activ")'),
    ("db.add(PlanRow(step_count=1))", 'db.add(PlanRow(step_count="1"))'),
    ('print(run.kind == "drift_check")', 'print(run.kind == "drift-check")'),
    ('print(run.alert != "drift")', 'print(run.alert != "drifted")'),
    ("print(config.settings.runner_id)", 'print(config.settings["runnerId"])'),
    ("print(runs.plan_options(run).mode)", "print(run.options.mode)"),
    ("runs.move(db, run, Stage.PLANNED)", 'runs.move(db, run, "planed")'),
    ('runs.create(db, "backup", "w", "a")', 'runs.create(db, "back-up", "w", "a")'),
]


@pytest.mark.slow
def test_mypy_refuses_a_wrong_column_type_or_value(tmp_path):
    lines = [line for pair in RIGHT_AND_WRONG for line in pair]
    (tmp_path / "use.py").write_text(HEAD + "".join(f"    {line}\n" for line in lines))

    argv = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    said = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout

    refused = {int(n) - HEAD.count("\n") - 1 for n in re.findall(r"use.py:(\d+): error", said)}
    assert [lines[at] for at in sorted(refused)] == lines[1::2], said


@pytest.fixture(scope="module")
def breaches():
    return runpy.run_path(str(ROOT / "scripts/ledger_rules.py"))["breaches"]


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("ledger/a.py", 'CapsuleRow.status == "stale"', 'CapsuleRow.status == "stael"'),
        ("ledger/a.py", 'RunRow.kind.in_(["plan"])', 'RunRow.kind.in_(["plan", "drift-check"])'),
        ("ledger/a.py", 'q(RunRow).filter_by(kind="plan")', 'q(RunRow).filter_by(knid="plan")'),
        ("ledger/a.py", 'q(RunRow).filter_by(stage="failed")', 'q(RunRow).filter_by(stage="x")'),
        ("ledger/a.py", "db.update(RunRow, id, ref=ref)", "db.update(RunRow, id, **values)"),
        ("ledger/a.py", "sa.delete(RunRow)", "sa.update(RunRow).values(ref=ref)"),
        ("workflows/a.py", "db.get(RunRow, id)", "db.update(RunRow, id, ref=ref)"),
        ("workflows/a.py", 'capsule.status in ("stale",)', 'capsule.status in ("stael",)'),
        ("web/a.py", "call.write(use_case)", "call.s.database.write()"),
    ],
)
@pytest.mark.slow
def test_the_ledger_rules_refuse_what_mypy_cannot_see(breaches, file, right, wrong):
    assert [len(list(breaches(code, file))) for code in (right, wrong)] == [0, 1]
