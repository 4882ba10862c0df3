# emIRT's dynIRT on the Court, with the starts and priors that ship beside it. Settings: repeats.
source("exchange.R")
data("mq_data", package = "emIRT")
court <- mq_data$data.mq
ours <- match(subjects, rownames(court$rc))
stopifnot(all(court$rc[ours, ] == signed(votes)))
fit <- timed(
  function() emIRT::dynIRT(court, mq_data$cur.mq, mq_data$priors.mq, list(threads = 1)),
  settings[1]
)
hand_back("theta", fit$means$x[ours, ])
hand_back("sd", sqrt(fit$vars$x[ours, ]))
