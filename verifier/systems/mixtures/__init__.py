"""The text-independent systems of Mason, Evans, Stapert and Auckenthaler: the GMM and the segmental mixture model."""
