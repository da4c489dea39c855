"""A nightly rebuild for Airflow 3. Copy it to the DAGs folder; cnfmce must be on the worker's PATH.

The task fails if the gate refuses. Its last line of output, the JSON summary, becomes its XCom.
"""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "cnfmce_rebuild",
    schedule="17 3 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
) as dag:
    BashOperator(
        task_id="rebuild",
        bash_command=(
            'cnfmce rebuild "$BASE/corpus" --heldout "$BASE/heldout" --store "$BASE/store" '
            '--config "$BASE/settings.toml"'
        ),
        env={"BASE": os.environ.get("CNFMCE_BASE", "/srv/tokenizer")},
        append_env=True,
        retries=2,  # a retry resumes after the last finished round
        retry_delay=timedelta(minutes=10),
    )
