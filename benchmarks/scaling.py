"""What ten times as many of each resource costs a call: python -m benchmarks.scaling"""

import json
import time

from cdshooks.advisor import Advisor, Site
from cdshooks.protocol.request import decode_call
from tests.support import fhir
from tests.support.hooks import hook_call, shipped_models

SMALL, LARGE = 2000, 20_000


def own_code(n, hours):
    return fhir.observation(f"local-{n}", hours=hours, valueString=f"Answer {n}")


MAKERS = {
    "vital signs": lambda n, hours: fhir.observation("heart_rate", 90 + n % 40, hours),
    "weights": lambda n, hours: fhir.observation("weight", 70 + n % 9, hours),
    "unmapped codes": own_code,
    "complaints": lambda n, hours: fhir.observation("8661-1", hours=hours, valueString=f"pain {n}"),
    "code statuses": lambda n, hours: fhir.observation("100822-6", hours=hours, valueString="DNR"),
    "doses": lambda n, hours: fhir.given("norepinephrine", hours),
    "boluses": lambda n, hours: fhir.given("saline bolus", hours, "IV", (500, "mL")),
    "prescriptions": lambda n, hours: fhir.prescription(f"ceftriaxone {n} mg"),
    "procedures": lambda n, hours: fhir.procedure(("112798008", "387713003")[n % 2], hours),
    "orders": lambda n, hours: fhir.service_order(f"DNR {n}", hours),
    "diagnoses": lambda n, hours: fhir.condition(("I50.9", "K92.2", "Z34.90")[n % 3], hours),
    "allergies": lambda n, hours: fhir.allergy(f"penicillin {n}"),
    "encounters": lambda n, hours: fhir.encounter(since=hours + 1, until=hours, id=f"e{n}"),
    "nested stays": lambda n, hours: fhir.encounter(
        id=f"part{n}", partOf={"reference": f"Encounter/part{n + 1}"}
    ),
}


def milliseconds(advisor, makers, count):
    call = hook_call(fhir.encounter(), *fhir.charted(fhir.SHOCKED))
    more = [make(n, 1 + 46 * n / count) for n in range(count) for make in makers]
    call["prefetch"]["more"] = fhir.bundle(more)
    body, times = json.dumps(call).encode(), []
    for _ in range(2):
        began = time.process_time()
        assert advisor.advise(decode_call(body), Site(), fhir.NOW).cards
        times.append(time.process_time() - began)
    return min(times) * 1000


def main():
    advisor = Advisor(shipped_models())
    print(f"{'CPU ms':16}{SMALL:>8,}{LARGE:>8,}")
    rows = [(name, [make], 1) for name, make in MAKERS.items()]
    for name, makers, share in (*rows, ("all, mixed", MAKERS.values(), len(MAKERS))):
        small, large = (milliseconds(advisor, makers, n // share) for n in (SMALL, LARGE))
        print(f"{name:16}{small:8.0f}{large:8.0f}{large / small:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
