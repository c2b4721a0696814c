data {
  vector[8] y;
  vector[8] sigma;
}
parameters {
  vector[8] z;
  real mu;
  real<lower=0> tau;
}
model {
  z ~ std_normal();
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  y ~ normal(mu + tau * z, sigma);
}
