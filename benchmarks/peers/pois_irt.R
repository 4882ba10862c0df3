# emIRT's poisIRT on its own manifestos, as its manual runs it. Settings: the most iterations.
source("exchange.R")
data(manifesto, package = "emIRT")
counts <- manifesto$data.manif
control <- list(threads = 1, maxit = settings[1], thresh = 1e-6)
fit <- timed(
  function() emIRT::poisIRT(counts, seq_len(ncol(counts)) - 1, ncol(counts),
                            manifesto$starts.manif, manifesto$priors.manif, control),
  1
)
hand_back("theta", fit$means$x[match(subjects, colnames(counts))])
