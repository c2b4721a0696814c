data {
  array[11] real x;
  array[11] int k;
}
parameters {
  real<lower=0> rho;
  real<lower=0> alpha;
  vector[11] w;
}
model {
  rho ~ gamma(25, 4);
  alpha ~ normal(0, 2);
  w ~ std_normal();
  k ~ poisson_log(cholesky_decompose(add_diag(gp_exp_quad_cov(x, alpha, rho), 1e-10)) * w);
}
