"""Which treatment a drug amounts to, given its product, route and dose."""

import re
from math import inf, isnan, nan
from typing import NamedTuple

from fhir_mapping.chart import Code, Evidence
from fhir_mapping.vocabulary.phrases import Phrases, words
from fhir_mapping.vocabulary.tables import SYSTEMS, read_table
from fhir_mapping.vocabulary.terms import Coded, Terms


class Drug(NamedTuple):
    kind: str
    ingredient: str
    routes: frozenset[str]
    counts: str  # yes, conditional, possibly or no


class Product(NamedTuple):
    """What a name or code tells: the listed ingredients, and the route that its form implies."""

    drugs: tuple[Drug, ...] = ()
    form: str | None = None  # a route, or `injection`
    text: str = ""
    is_treatment: bool = True


class Dose(NamedTuple):
    """NaN where the record is silent. `amount` is in mg, or in units for heparins."""

    route: str | None = None
    amount: float = nan
    volume_ml: float = nan
    ml_per_hour: float = nan
    text: str = ""
    weight_kg: float = nan
    for_child: bool = False


class Use(NamedTuple):
    kind: str
    name: str
    evidence: Evidence


_INJECTED = frozenset({"iv", "im", "sc"})
_INJECTION_WORDS = frozenset({"injection", "injectable", "inj", "vial", "syringe", "bag", "premix"})
_KEEPS_A_LINE_OPEN = frozenset({"flush", "lock", "kvo", "tko", "dwell", "circuit", "priming"})
_OTHER_PURPOSES = {
    "epinephrine": {"lidocaine", "lignocaine", "bupivacaine", "articaine"},
    "adenosine": {"stress"},
    "alteplase": {"cathflo", "intracatheter", "occluded", "clearance"},
}
# "Angiotensin II receptor blocker" and "digoxin immune fab" name other drugs than they mention.
_OTHER_DRUG = re.compile(
    r"\b(angiotensin ii|dopamine|norepinephrine|noradrenaline|vasopressin|digoxin)[ -]"
    r"(receptor|reuptake|agonist|antagonist|immune|specific)"
)
_AS_CARRIER = re.compile(r"\bin (\S+ ){0,3}(ns|saline|sodium chloride|nacl|lr|lactated)\b")
_NOT_ISOTONIC = re.compile(
    r"dextrose|glucose|\bd(5|10)|hypertonic|half|potassium chloride|\bkcl"
    r"|(?<![\d.])(0?\.45|0?\.2\d*|3|23\.4|20|25) ?%"
)
_STRENGTH = re.compile(r"(\d[\d,]*(?:\.\d+)?) ?(?:mg|units?|unt|iu)\b")

ADULT_BOLUS_ML = 250
ADULT_BOLUS_ML_PER_HOUR = 500
CHILD_BOLUS_ML_PER_KG = 10
# The highest dose that is usually prophylaxis, in mg or units.
_PROPHYLAXIS_UP_TO = {
    "heparin": 7500,
    "enoxaparin": 40,
    "dalteparin": 5000,
    "tinzaparin": 4500,
    "fondaparinux": 2.5,
    "rivaroxaban": 10,
}
_ENOXAPARIN_TREATS_FROM_MG_PER_KG = 0.8
_HEPARIN_FLUSH_UP_TO_UNITS = 100


class Drugs:
    """The listed drugs, found by RxNorm code or by name."""

    def __init__(self, routes: Terms) -> None:
        self._routes = routes
        self.ingredients: dict[str, Drug] = {}
        self.names: Phrases[Drug] = Phrases()
        self.codes: dict[Code, Product] = {}
        for row in read_table("drugs"):
            routes_that_count = frozenset(row["routes"].split("|"))
            drug = Drug(row["kind"], row["ingredient"], routes_that_count, row["counts"])
            self.ingredients[drug.ingredient] = drug
            for name in (drug.ingredient, *row["synonyms"].split("|")):
                self.names.add(name, drug)
            if row["rxcui"]:
                self.codes[SYSTEMS["rxnorm"], row["rxcui"]] = Product((drug,))
        for row in read_table("drug_products"):
            form = None if row["form"] == "unknown" else row["form"]
            drugs = (self.ingredients[row["ingredient"]],)
            product = Product(drugs, form, is_treatment=row["is_treatment"] == "yes")
            for rxcui in row["rxcuis"].split():
                other = self.codes.get(code := (SYSTEMS["rxnorm"], rxcui))
                self.codes[code] = other._replace(drugs=other.drugs + drugs) if other else product

    def identify(self, coded: Coded) -> Product:
        """Codes and names are both read, since the list of products is not complete."""
        known = [
            product
            for system, code in coded.codes
            if (product := self.codes.get((system, code)) or self.codes.get(("", code)))
        ]
        text = " ; ".join(coded.texts).casefold()
        named = self.names.mentioned(_OTHER_DRUG.sub("", text))
        drugs = [drug for product in known for drug in product.drugs] + named
        if not drugs:
            return Product(text=text)
        forms = self._routes.phrases.mentioned(text) or [p.form for p in known if p.form]
        if not forms and _INJECTION_WORDS.intersection(words(text)):
            forms = ["injection"]
        form = "local" if "local" in forms else next(iter(forms), None)
        return Product(tuple(dict.fromkeys(drugs)), form, text, all(p.is_treatment for p in known))


def classify(product: Product, dose: Dose) -> list[Use]:
    """The treatments that this dose gives: none for a flush, a carrier or a local use."""
    if not product.drugs or not product.is_treatment:
        return []
    said = frozenset(words(f"{product.text} {dose.text}"))
    # An order for a real dose may well say "flush the line after", so only the name decides.
    if _KEEPS_A_LINE_OPEN.intersection(words(product.text)):
        return []
    uses = (_use(drug, product, dose, said) for drug in product.drugs)
    return [use for use in uses if use]


def _use(drug: Drug, product: Product, dose: Dose, said: frozenset[str]) -> Use | None:
    route = dose.route or product.form
    evidence = _by_route(drug, route)
    if drug.ingredient == "epinephrine" and route == "im":
        evidence = Evidence.POSSIBLY_GIVEN
    if evidence is None or drug.counts == "no":
        return None
    kind = drug.kind
    is_sure: bool | None = drug.counts != "possibly" and "prophylaxis" not in said
    if kind == "fluid_bolus":
        is_sure = _is_bolus(product, dose, said)
    elif drug.ingredient in _PROPHYLAXIS_UP_TO:
        amount = _strength(product.text) if isnan(dose.amount) else dose.amount
        if drug.ingredient == "heparin" and route != "iv" and amount <= _HEPARIN_FLUSH_UP_TO_UNITS:
            return None
        is_sure = _is_treatment_dose(drug, route, amount, dose)
        if is_sure is None or "prophylaxis" in said:
            kind, is_sure = "prophylactic_anticoagulant", True
    elif drug.ingredient == "lidocaine":
        is_sure = None if route != "iv" or said & {"pain", "pf", "epinephrine"} else False
    elif said & _OTHER_PURPOSES.get(drug.ingredient, set()):
        return None
    if is_sure is None:
        return None
    return Use(kind, drug.ingredient, evidence if is_sure else Evidence.POSSIBLY_GIVEN)


# Without a route, these could as well be a spray, an ointment, eye drops or a local injection.
_OFTEN_LOCAL = frozenset(
    "epinephrine phenylephrine hydrocortisone erythromycin gentamicin tobramycin ofloxacin "
    "moxifloxacin terbutaline prednisolone".split()
) | {"polymyxin B"}


def _by_route(drug: Drug, route: str | None) -> Evidence | None:
    if route in drug.routes:
        return Evidence.GIVEN
    if route == "injection":
        if not drug.routes & _INJECTED:
            return None
        unsure = drug.ingredient == "epinephrine"
    elif route is None:
        unsure = drug.ingredient in _OFTEN_LOCAL
    elif route == "other" and drug.kind != "fluid_bolus":
        unsure = True
    else:
        return None
    return Evidence.POSSIBLY_GIVEN if unsure else Evidence.GIVEN


def _is_bolus(product: Product, dose: Dose, said: frozenset[str]) -> bool | None:
    """True, False for perhaps, or None for a fluid that is surely no bolus."""
    carries_a_drug = (
        any(drug.kind != "fluid_bolus" for drug in product.drugs)
        or (" in " in product.text and _STRENGTH.search(product.text))
        or ("albumin" not in said and _AS_CARRIER.search(product.text))
    )
    if carries_a_drug or _NOT_ISOTONIC.search(product.text) or "maintenance" in said:
        return None
    volume, rate = float(ADULT_BOLUS_ML), float(ADULT_BOLUS_ML_PER_HOUR)
    if dose.for_child:
        volume = rate = CHILD_BOLUS_ML_PER_KG * dose.weight_kg
    if dose.volume_ml < volume or dose.ml_per_hour < rate:
        return None
    if "bolus" in said:
        return True
    return dose.volume_ml >= volume and dose.ml_per_hour >= rate


def _is_treatment_dose(drug: Drug, route: str | None, amount: float, dose: Dose) -> bool | None:
    """True, False for perhaps, or None for prophylaxis."""
    if drug.ingredient == "heparin" and route == "iv":
        return not dose.amount <= _HEPARIN_FLUSH_UP_TO_UNITS
    per_kg = amount / (dose.weight_kg or inf)
    if drug.ingredient == "enoxaparin" and per_kg >= _ENOXAPARIN_TREATS_FROM_MG_PER_KG:
        return True
    if amount <= _PROPHYLAXIS_UP_TO[drug.ingredient] or (
        drug.ingredient == "heparin" and route == "sc" and isnan(amount)
    ):
        return None
    return not isnan(amount)


def _strength(text: str) -> float:
    stated = _STRENGTH.search(text)
    return float(stated[1].replace(",", "")) if stated else nan
