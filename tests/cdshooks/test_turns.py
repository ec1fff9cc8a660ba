import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from cdshooks import turns


def take_a_turn():
    with turns.turn():
        return threading.get_ident()


@pytest.fixture
def other():
    with ThreadPoolExecutor(1) as pool:
        yield lambda: pool.submit(take_a_turn)


def test_another_call_computes_only_while_this_one_waits(other, monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT_SECONDS", 600)
    with turns.turn():
        first = other()
        assert wait([first], 0.05).not_done
        with turns.waiting():
            assert first.result(60)
        second = other()
        assert wait([second], 0.05).not_done
    assert second.result(60)


def test_a_call_that_keeps_its_turn_cannot_hold_up_the_rest(other):
    with turns.turn():
        assert other().result(60)
