"""The rules by which attention keeps and weighs items. All backends follow them."""

TOP_K = 0  # a softmax over the k most relevant
AVERAGE = 1  # the k most relevant, weighted equally
ABOVE_KTH = 2  # Deep-ED: a softmax over those above the k-th; if none is, the mean of all

# A word that occurs twice ties with itself, and a matrix product may round its two copies apart.
# So "above" means by more than this.
TIE = 1e-6

# Of items that tie at the k-th place, the lowest ids win. An unknown candidate is a zero vector, so
# many items have relevance exactly 0. Adding this times the id orders those, and is lost in
# rounding at any usual relevance.
PER_ID = -1e-25
