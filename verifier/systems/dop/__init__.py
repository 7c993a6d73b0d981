"""The default system: discriminative observation probabilities (DOP) along one common segmentation.

A text-dependent GMM-UBM with eigenchannel compensation, linear scoring and cohort normalisation. Read it in this order:
`features`, `ubm`, `eigenchannels`, `cohort`, `system`. The formulas and array shapes use these letters:

    t, T   frames                      g, G   Gaussians, K in each HMM state (160 and 2 in the shipped model)
    d, D   features (42)               s, S   streams (2); x[s] is the part of a feature vector x in stream s
    c, C   eigenchannels (24)          v, V   cohort voices
"""
