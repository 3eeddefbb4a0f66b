"""One request goes wrong."""

import time
from itertools import pairwise

import pytest

from integration.faults.helpers import actions, is_later_page, is_write, writes
from testbed import faults
from testbed.manifests import secret, secret_text

LOST_ANSWERS = {"dropped": faults.drop_after, "cut": faults.cut_answer, "504": faults.refuse_after(504)}
PASSING = {
    **{str(code): faults.refuse(code) for code in (429, 500, 503)},
    "gateway": faults.gateway_page(502),
    "dropped": faults.drop_before,
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_on_reads_and_writes(job, proxy, fault):
    one = job(1)
    proxy.inject(PASSING[fault], lambda request: request.path == one.source, times=1)
    proxy.inject(PASSING[fault], is_write, times=1)
    assert actions(one.run()) == [("created", None)]
    assert len(writes(proxy)) == 2
    assert one.copies() == {one.teams[0]: "one"}


def arrivals(proxy):
    times = []
    proxy.inject(faults.first(lambda _request: times.append(time.monotonic())), is_write)
    return times


def test_retries_back_off_and_end(job, proxy):
    times = arrivals(proxy)
    proxy.inject(faults.refuse(503), is_write)
    result = job(1).run()
    assert actions(result) == [("failed", "ServerError")]
    assert len(times) == 6
    assert all(later - earlier >= 0.08 * 2**step for step, (earlier, later) in enumerate(pairwise(times)))


def test_a_retry_waits_as_long_as_the_server_asks(job, proxy):
    times = arrivals(proxy)
    proxy.inject(faults.refuse(429, retry_after=1), is_write, times=1)
    assert actions(job(1).run()) == [("created", None)]
    assert times[1] - times[0] >= 1


@pytest.mark.one_way
def test_throttling_is_waited_out_beyond_the_retries_and_the_timeout(job, proxy, module):
    proxy.inject(faults.refuse(429), is_write, times=7)
    one = job(1)
    assert actions(module("resource_sync", one.arguments())) == [("created", None)]
    proxy.inject(faults.refuse(429, retry_after=4), is_write, times=1)
    assert actions(module("resource_sync", one.rotate().arguments(request_timeout=3))) == [("updated", None)]


def test_throttling_that_does_not_end_is_waited_for_once_and_not_for_each_object(job, proxy):
    proxy.inject(faults.refuse(429, retry_after=8), is_write)
    result = job(3).run(request_timeout=1.5, concurrency=1)
    assert (result["changed"], actions(result)) == (False, [("failed", "ServerError")] * 3)
    assert len(writes(proxy)) == 2 + 1 + 1


def test_a_retry_after_beyond_the_timeout_is_not_waited_for(job, proxy):
    proxy.inject(faults.refuse(503, retry_after=3600), is_write)
    assert actions(job(1).run()) == [("failed", "ServerError")]
    assert len(writes(proxy)) == 1


@pytest.mark.parametrize("fault", LOST_ANSWERS)
def test_a_write_whose_answer_is_lost_is_reported_as_made(job, proxy, fault):
    one = job(1)

    def outcome(**options):
        proxy.heal()
        proxy.inject(LOST_ANSWERS[fault], is_write, times=1)
        result = one.run(**options)
        return result["changed"], result["failed"], actions(result)

    assert outcome() == (True, False, [("created", None)])
    one.rotate()
    assert outcome() == (True, False, [("updated", None)])
    assert one.copies() == {one.teams[0]: "two"}
    absent = [{**rule, "state": "absent"} for rule in one.arguments()["rules"]]
    assert outcome(rules=absent) == (True, False, [("deleted", None)])
    assert one.copies() == {}


def test_a_write_that_is_never_answered_times_out_and_counts_as_changed(job, proxy):
    one = job(1)
    proxy.inject(faults.hang_after, is_write)
    result = one.run(request_timeout=2)
    assert (result["changed"], actions(result)) == (True, [("failed", "Unreachable")])
    assert "gave no answer in 2 s" in result["msg"]


def test_a_recreation_whose_deletion_is_not_answered_keeps_what_others_set(api, job, proxy):
    one = job(1).settle().rotate()
    path = one.path(one.teams[0])
    api.patch(path, {"immutable": True, "metadata": {"annotations": {"owner": "team"}}})
    proxy.inject(faults.drop_after, lambda request: request.method == "DELETE", times=1)
    assert actions(one.run()) == [("updated", None)]
    copy = api.get(path)
    assert (secret_text(copy), copy["immutable"], copy["metadata"]["annotations"]["owner"]) == (
        {"token": "two"},
        True,
        "team",
    )


def test_an_expired_token_is_read_again(job, proxy):
    three = job(3)
    proxy.inject(faults.first(lambda _request: proxy.expire_token(renewed=True)), is_write, times=1)
    assert three.run()["summary"]["created"] == 3
    assert any(request.stored.status == 401 for request in proxy.log)


def is_inventory(request):
    return request.is_list and request.resource == "secrets"


def test_a_list_starts_again_when_its_continue_token_expires(job, proxy):
    five = job(5).settle()
    proxy.inject(faults.expired_continue, is_later_page, times=1)
    proxy.inject(faults.small_pages(2), is_inventory)
    result = five.run(five.teams[:1], prune=True)
    assert (result["failed"], result["summary"]["deleted"]) == (False, 4)
    assert [request.faults[0] for request in proxy.log if is_later_page(request)][:2] == ["refused", "paged"]


@pytest.mark.parametrize(
    "fault", [faults.refuse(500, retry_after=3600), faults.expired_continue], ids=["500", "410"]
)
@pytest.mark.parametrize("resource", ["secrets", "namespaces"])
def test_a_failure_on_the_second_page_deletes_nothing(job, namespace, proxy, resource, fault):
    five = job(5).settle()
    proxy.inject(fault, is_later_page)
    proxy.inject(faults.small_pages(2), lambda request: request.is_list and request.resource == resource)
    result = five.run([f"{namespace.prefix}-team-*4"], prune=True)
    assert (result["failed"], result["changed"], writes(proxy)) == (True, False, [])
    assert len(five.copies()) == 5


def test_a_rival_write_is_planned_around(api, job, proxy):
    one = job(1).settle().rotate()
    path = one.path(one.teams[0])
    proxy.inject(
        faults.first(lambda _request: api.patch(path, {"metadata": {"labels": {"rival": "was-here"}}})),
        is_write,
        1,
    )
    assert actions(one.run()) == [("updated", None)]
    assert (secret_text(api.get(path)), api.get(path)["metadata"]["labels"]["rival"]) == (
        {"token": "two"},
        "was-here",
    )


def test_a_rival_that_creates_the_object_first_keeps_it(api, job, proxy):
    one = job(1)
    proxy.inject(
        faults.first(lambda request: api.add(secret(request.namespace, request.name, {"token": "own"}))),
        is_write,
        1,
    )
    result = one.run()
    assert (result["changed"], actions(result)) == (False, [("failed", "Conflict")])
    assert one.copies() == {one.teams[0]: "own"}


def test_a_rival_that_always_wins_ends_the_attempts(api, job, proxy):
    one = job(1).settle().rotate()
    path = one.path(one.teams[0])
    proxy.inject(
        faults.first(
            lambda _request: api.patch(path, {"metadata": {"labels": {"turn": str(len(proxy.log))}}})
        ),
        is_write,
    )
    result = one.run()
    assert (result["changed"], actions(result)) == (False, [("failed", "Contended")])
    assert len(writes(proxy)) == 6


def test_the_operators_cache_does_not_hide_a_rotation(api, job, proxy):
    two = job(2).settle()
    proxy.inject(
        faults.operator_cache(api.get("/api/v1/namespaces/default/secrets")["metadata"]["resourceVersion"])
    )
    assert two.rotate().run(prune=True)["summary"]["updated"] == 2
    assert set(two.copies().values()) == {"two"}
    assert any(request.stored is None for request in proxy.log), "the cache answered nothing"
