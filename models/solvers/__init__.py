"""The numerical work behind `LinearRegression`, `PCA` and `KMeans`."""
