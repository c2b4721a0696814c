data {
  vector[100] y;
}
parameters {
  vector<lower=0, upper=1>[2] to_first;
  positive_ordered[2] mu;
}
model {
  matrix[2, 100] emitted;
  for (k in 1:2) {
    emitted[k] = -0.5 * square(y - mu[k])';
  }
  mu ~ normal([3, 10]', 1);
  target += hmm_marginal(emitted, append_col(to_first, 1 - to_first), [0.5, 0.5]');
}
