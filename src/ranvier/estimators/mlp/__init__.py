"""`MLPClassifier` and `MLPRegressor`: one network, with scikit-learn's arguments."""
