from support.runs import python


def test_a_program_that_never_closes_its_workers_still_exits():
    script = "from bqpg.envs.workers import *; pool = WorkerPool(str, 2); print(pool.call('upper'))"
    assert python("-c", script, timeout=120).stdout == "['0', '1']\n"
