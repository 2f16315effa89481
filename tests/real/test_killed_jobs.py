"""A served job whose worker is killed. Each test waits for the worker's leases to end."""

from tests.agui import conftest
from tests.agui import test_rejoin_app as scenarios

job, stage = conftest.job, conftest.stage


async def test_a_stop_reaches_the_function_though_its_worker_is_dead(stage, job, pipeline):
    await scenarios.test_a_stop_reaches_the_function(stage, job, pipeline, "kill")


async def test_an_approved_call_outlives_a_killed_worker_and_runs_once(stage, job, pipeline):
    scenario = scenarios.test_an_approved_call_outlives_its_worker_and_runs_once
    await scenario(stage, job, pipeline, "kill")
