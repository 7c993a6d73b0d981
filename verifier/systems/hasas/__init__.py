"""HASAS, the semi-continuous HMM verifier of Forsyth's thesis. Section numbers in this package are the thesis's."""
