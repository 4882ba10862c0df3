# emIRT's binIRT with the package's own starts, priors and stopping rule. Settings: repeats.
source("exchange.R")
set.seed(1)
roll_calls <- list(votes = signed(votes))
starts <- emIRT::getStarts(shape[1], shape[2], 1)
priors <- emIRT::makePriors(shape[1], shape[2], 1)
fit <- timed(
  function() emIRT::binIRT(roll_calls, starts, priors, .control = list(threads = 1)),
  settings[1]
)
hand_back("theta", fit$means$x)
