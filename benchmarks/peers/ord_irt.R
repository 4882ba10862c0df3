# emIRT's ordIRT on Asahi-Todai, with the starts and priors that ship beside it. Settings: repeats.
source("exchange.R")
data("AsahiTodai", package = "emIRT")
survey <- AsahiTodai
stopifnot(all(survey$dat.all == ifelse(is.na(votes), 0, votes)))
fit <- timed(
  function() {
    emIRT::ordIRT(survey$dat.all, survey$start.values, survey$priors, .control = list(threads = 1))
  },
  settings[1]
)
hand_back("theta", fit$means$x)
