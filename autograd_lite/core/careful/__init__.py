"""Where plain floating-point arithmetic would give a wrong gradient.

edges.py     zero times infinity, as in the gradient of np.where(x > 0, np.sqrt(x), 0) (probes.py)
sums.py      long sums, which drift if their terms are added one by one (products.py, scatters.py)
"""
