from xml.etree import ElementTree

import pytest

from cdshooks.kit.replay import Result, faults_of, junit_xml
from cdshooks.kit.scenario import Expectation
from cdshooks.protocol.response import Card, CardSource, Coding, Suggestion

SOURCE = CardSource(label="Test", topic=Coding(system="urn:test", code="Test"))
CARDS = [
    Card(summary="Risk 21%; NEWS2 14", indicator="critical", source=SOURCE, detail="Lactate 4\\.6"),
    Card(
        summary="Treatments",
        indicator="info",
        source=SOURCE,
        suggestions=[Suggestion(label="Draft a fluid bolus", actions=[])],
    ),
]


def test_cards_that_meet_an_expectation_have_no_fault():
    expected = Expectation(
        urgency=["warning", "critical"],
        cards=2,
        drafts=1,
        estimate=True,
        says=["news2 14", "Lactate 4.6"],
        never_says="PEWS",
        suggests="fluid_bolus",
        never_suggests="diuretic",
    )
    assert list(faults_of(CARDS, expected)) == []


@pytest.mark.parametrize(
    ("expected", "fault"),
    [
        ({"urgency": "info"}, "urgency is critical, not info"),
        ({"cards": 0}, "the number of cards is 2, not 0"),
        ({"drafts": 0}, "the number of draft orders is 1, not 0"),
        ({"estimate": False}, "gives a probability"),
        ({"says": "NEWS2 1"}, 'does not say "NEWS2 1"'),
        ({"never_says": "lactate"}, 'says "lactate"'),
        ({"suggests": "steroid"}, "does not suggest steroid"),
        ({"never_suggests": "fluid bolus"}, "suggests fluid_bolus"),
    ],
)
def test_each_check_can_fail(expected, fault):
    assert list(faults_of(CARDS, Expectation(**expected))) == [fault]


def test_a_saturation_is_no_estimate():
    card = Card(summary="Extreme: SpO2 84%, 5 min ago", indicator="warning", source=SOURCE)
    assert list(faults_of([card], Expectation(estimate=True))) == ["gives no probability"]


def test_junit_stays_xml_whatever_a_fault_says():
    results = [Result("a", "view", "info", 0.1, ()), Result("b", "view", "none", 0.1, ("<\x1b&",))]
    suite = ElementTree.fromstring(junit_xml(results))
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase[@classname='b']/failure").get("message") == "< &"
