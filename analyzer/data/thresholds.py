"""The thresholds that more than one module goes by. One that a single module uses is named there."""

# When a cost is said to grow with p. The code's exponents are exact, so there any power above 0 does.
# The search tries no power below 1/4, so a smaller one is what a product of two fits leaves over.
LEAST_FITTED_POWER = 0.2
# The same for a slope between two large rank counts. It must exceed that of log2(p): 0.32 from 16 to 32.
LEAST_SLOPE = 0.4

# A fitted formula whose typical relative error is larger says little about its exponents.
ROUGH_RESIDUAL = 0.05
# Of an inexact formula, the part of the value that a term must be. A smaller one may only bend the curve.
MAIN_PART = 0.25
# A gap between exponents that no poor fit explains: a whole power, less some rounding.
WHOLE_POWER = 0.9
# Nats by which a free fit must win to overrule one that the counts shape: odds of about 3,000 to 1.
DECISIVE_SCORE = 8.0
# Of the run's time. Removing a smaller cost altogether would gain less than runs vary.
NOTABLE_SHARE = 0.01
# Of the regions that are flagged, the part that noise alone may account for.
FALSE_DISCOVERY_RATE = 0.05
# In a grid of up to three dimensions, the busiest rank gains neighbours until p reaches this.
NEIGHBOURS_SETTLE = 27
# A prediction whose interval reaches this many times above its value is no number, and is refused.
WIDEST_COUNT = 10.0
# For times, whose intervals also allow for a network and a cost of blocks that were not measured.
WIDEST_TIME = 100.0
SLOWEST_BLOCK = 1e-7  # seconds; one that misses every cache takes about as long
RANKS_PER_HOST = 128  # in emulated runs, and on a target whose hosts no run shows
FEW_TRIPS = 27  # a larger cap on a loop is no count of directions or neighbours
