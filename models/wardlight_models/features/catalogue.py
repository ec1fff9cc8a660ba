"""Every feature set that a recipe can name, and the matrix that a list of them gives."""

from collections.abc import Sequence

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.features import (
    abnormality,
    complaints,
    context,
    sequences,
    similarity,
    stays,
    sustained,
    tokens,
    values,
)
from wardlight_models.features.base import Feature, FeatureSet, Matrix, once_per_history
from wardlight_models.history import History

AnyFeatureSet = (
    abnormality.Abnormal
    | sustained.Sustained
    | abnormality.OxygenAndConsciousness
    | abnormality.VitalsForAge
    | abnormality.MewsParts
    | similarity.Similarity
    | values.Latest
    | values.Statistics
    | values.Bedside
    | values.Deciles
    | context.Age
    | context.Sex
    | context.Place
    | context.Ambulance
    | context.Problems
    | context.Medications
    | context.RecordCounts
    | complaints.Complaints
    | sequences.Steps
    | sequences.LastHour
    | stays.HourOfStay
    | stays.PriorStays
    | tokens.DiagnosisTokens
    | tokens.LabTokens
    | tokens.NoteTokens
)


def features_of(sets: Sequence[FeatureSet]) -> list[Feature]:
    return [feature for each in sets for feature in each.features()]


@once_per_history
def _computed(history: History, features: FeatureSet) -> Floats:
    return features.compute(history)


def matrix(history: History, sets: Sequence[FeatureSet]) -> Matrix:
    """A row per time of the History and a column per feature."""
    return np.concatenate([_computed(history, each) for each in sets], axis=1, dtype=np.float32)


def concepts_of(sets: Sequence[FeatureSet]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(c for feature in features_of(sets) for c in feature.input.concepts))
