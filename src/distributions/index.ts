// `torch.distributions`.

export { Independent, LogNormal, MixtureSameFamily, TransformedDistribution } from "./compound.js";
export { Bernoulli, Binomial, Categorical, Multinomial, OneHotCategorical, Poisson } from "./discrete.js";
export { Distribution, type SampleShape } from "./distribution.js";
export { Beta, Dirichlet, Gamma, StudentT } from "./gamma.js";
export { type DistributionClass, klDivergence, registerKl } from "./kl.js";
export { Cauchy, Exponential, Gumbel, Laplace, Normal, Uniform } from "./location-scale.js";
export { MultivariateNormal } from "./multivariate-normal.js";
export * from "./transforms.js";
