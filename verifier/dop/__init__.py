"""The default system: discriminative observation probabilities along one common segmentation."""
