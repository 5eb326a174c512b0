"""The same job as a DBOS workflow per case, which receives each result and runs one step."""

import os
import threading
import time
from multiprocessing.synchronize import Barrier

from benchmarks.load import Step


def seconds_for(steps: list[Step], together: Barrier) -> float:
    """Run in each process. The results are sent first, so that only the work is timed."""
    from dbos import DBOS, SetWorkflowID

    from benchmarks import plain

    gate = threading.Event()
    apply_result = DBOS.step()(plain.apply_result)

    @DBOS.workflow()
    def work_up(case_id: str) -> None:
        gate.wait()
        while not apply_result(case_id, *DBOS.recv(timeout_seconds=600)):
            pass

    settings = {"name": "bench", "system_database_url": os.environ["PLAIN_DATABASE_URL"]}
    DBOS(config={**settings, "executor_id": str(os.getpid()), "log_level": "ERROR"})
    DBOS.launch()
    plain.parts()
    together.wait()
    handles = []
    for case_id in dict.fromkeys(step[0] for step in steps):
        with SetWorkflowID(case_id):
            handles.append(DBOS.start_workflow(work_up, case_id))
    for case_id, *result in steps:
        DBOS.send(case_id, result)
    together.wait()
    started = time.perf_counter()
    gate.set()
    for handle in handles:
        handle.get_result()
    seconds = time.perf_counter() - started
    DBOS.destroy()
    return seconds
