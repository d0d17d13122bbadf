"""Fits models in the performance model normal form (PMNF) to all series of an experiment at once."""

from scalejudge.analyzer.modeling.design import Axis, Design
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.samples import Samples, summarise

__all__ = ["Axis", "Design", "Samples", "fit", "summarise"]
