"""Fits models in the performance model normal form (PMNF) to all series of an experiment at once.

A model of time has a constant and up to six terms, with powers from -3 to 6 in halves, thirds and quarters.

1. Repetitions give each point a mean, and each series its noise. One that lies about seven robust
  deviations and a factor of 1.5 from its point's median is left out, with a warning.
2. A screen scores the 2,000 most usual terms and 2,500 pairs for a batch of series with a few matrix
  products. Series that it leaves unexplained get a local search that adds, drops and edits terms.
3. The score is the likelihood of the relative errors, with a cost for each coefficient, unusual exponent
  and negative sign. Those costs are learnt from the experiment, as for counts.
4. Subsets are tried where the fit stays poor: without one outlying point, or from some value of a parameter
  on. The second is a change of regime, and `valid` then says where the model holds.
5. The 32 best hypotheses give the 90% interval together. It is widened for residuals that repetitions do
  not explain, for parameters with fewer than five values, and by the error at the largest runs when those
  are left out. The reported formula is the likely one whose prediction most candidates share. Predictions are
  never negative.
"""

from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.samples import Samples, summarise

__all__ = ["Axis", "ExperimentDesign", "Samples", "fit", "summarise"]
