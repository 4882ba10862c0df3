# One chain of MCMCpack's probit model. Settings: warm-up, draws, the SD of the items' prior.
source("exchange.R")
suppressMessages(library(MCMCpack))
draws <- timed(
  function() MCMCirt1d(votes, burnin = settings[1], mcmc = settings[2], AB0 = settings[3]^-2),
  1
)
hand_back("theta", t(draws))
