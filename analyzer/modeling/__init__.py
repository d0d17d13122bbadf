"""Fits models in the performance model normal form (PMNF) to all series of an experiment at once.

There is one fitter. `solver` finds the coefficients of many hypotheses by weighted least squares, `scoring`
weighs them under a noise model and picks the one that the others support, and `learning` adapts the prior to
the experiment. It has two configurations, each with a search that suits its basis:

|             | times                                | counts                                      |
|-------------|--------------------------------------|---------------------------------------------|
| entry       | `fitting`, or `guided` by the work   | `counts`, composed by `causes`              |
| basis       | `codes`: powers and logarithms       | `forms`: those, and the parts of a grid     |
| noise model | `time_scores`: from repetitions      | `sweeps`: errors of form, which recur       |
| constraints | `time_scores`: negative terms cost   | `constraints`: what the code proves         |
| search      | `search`: a screen, then local edits | `sums`: a beam                              |
| interval    | `posterior`: all hypotheses, mixed   | `candidates`: held-out runs and other forms |

A model of time has a constant and up to six terms, with powers from -3 to 6 in halves, thirds and quarters.

1. Repetitions give each point a mean, and each series its noise. One that lies about seven robust
  deviations and a factor of 1.5 from its point's median is left out, with a warning.
2. A screen scores the 2,000 most usual terms and 2,500 pairs for a batch of series with a few matrix
  products. Series that it leaves unexplained get a local search that adds, drops and edits terms.
3. The score is the likelihood of the relative errors, with a cost for each coefficient, unusual exponent
  and negative sign.
4. Subsets are tried where the fit stays poor: without one outlying point, or from some value of a parameter
  on. The second is a change of regime, and `valid` then says where the model holds.
5. The 32 best hypotheses give the 90% interval together. It is widened for residuals that repetitions do
  not explain, for parameters with fewer than five values, and by the error at the largest runs when those
  are left out. Predictions are never negative.
"""

from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.samples import Samples, summarise

__all__ = ["Axis", "ExperimentDesign", "Samples", "fit", "summarise"]
