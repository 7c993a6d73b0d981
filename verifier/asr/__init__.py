"""The ASR front end: which digits were said, and the common segmentation of their frames."""
