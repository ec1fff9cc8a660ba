"""Server time for the SMART app's page: python -m benchmarks.app_page

One worker under gunicorn reads 48 hours of a ward patient from a stand-in EHR in this process.
"""

import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests

from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import Reading, builtin
from tests.support.deployment import under_gunicorn
from tests.support.smart import smart_ehr

PAGES = 30


def septic_patient(observations):
    """The septic-shock scenario, with its vital signs charted as often as it takes."""
    scenario = builtin()["septic-shock"]
    concepts = sorted({reading.concept for reading in scenario.vitals})
    # The two pressures share one Observation.
    hours = np.linspace(46, 0.3, (observations - len(scenario.labs)) // (len(concepts) - 1))
    vitals = []
    for concept in concepts:
        course = np.array(
            [(-r.hours_ago, r.value) for r in scenario.vitals if r.concept == concept]
        )
        values = np.interp(-hours, *course.T).round()
        vitals += [
            Reading(concept=concept, hours_ago=h, value=v)
            for h, v in zip(hours, values, strict=True)
        ]
    return scenario.model_copy(update={"vitals": vitals})


def main():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as folder,
        smart_ehr() as ehr,
        under_gunicorn(Path(folder), server={"workers": 1}, **ehr.settings()) as served,
    ):
        print("Observations  server CPU ms  page kB")
        for size in (100, 1000, 10_000):
            patient, browser = septic_patient(size), requests.Session()
            ehr.resources = resources_of(patient, time.time())
            url = browser.get(served.url + ehr.launch_path(patient.patient_id)).url
            (worker,) = served.process.children()
            before = sum(worker.cpu_times()[:2])
            for _ in range(PAGES):
                page = browser.get(url)
                assert "Deterioration risk" in page.text
            cpu = (sum(worker.cpu_times()[:2]) - before) / PAGES * 1000
            count = sum(resource["resourceType"] == "Observation" for resource in ehr.resources)
            print(f"{count:12}{cpu:15.0f}{len(page.content) / 1000:9.0f}")
            browser.close()


if __name__ == "__main__":
    main()
