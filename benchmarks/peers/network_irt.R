# emIRT's networkIRT on its own followers, as its manual runs it. Settings: iterations.
source("exchange.R")
data(ustweet, package = "emIRT")
control <- list(threads = 1, maxit = settings[1], convtype = 2, thresh = 1e-6)
fit <- timed(
  function() emIRT::networkIRT(ustweet$data, ustweet$starts, ustweet$priors, control,
                               .anchor_item = 43),
  1
)
hand_back("theta", fit$means$theta[match(subjects, rownames(ustweet$data))])
