# poLCA's latent classes with its defaults. Settings: classes, starts and seed.
# `theta` has the likeliest classes, and `other` the log likelihood.
source("exchange.R")
answers <- as.data.frame(votes + 1)
formula <- as.formula(sprintf("cbind(%s) ~ 1", paste(names(answers), collapse = ", ")))
suppressMessages(library(poLCA))
set.seed(settings[3])
fit <- timed(function() poLCA(formula, answers, settings[1], nrep = settings[2], verbose = FALSE), 1)
hand_back("theta", fit$predclass)
hand_back("other", fit$llik)
